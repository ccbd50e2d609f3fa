//! FreeTDS's DB-Library, `libsybdb`. The signatures and numbers are those of its `sybdb.h`.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::ptr::{self, NonNull};
use std::sync::LazyLock;

use intact_core::{Cause, Error, Result};

use super::Settings;
use crate::Cancel;

const FILE: &str = cfg_select! {
    windows => "sybdb.dll",
    target_os = "macos" => "libsybdb.5.dylib",
    _ => "libsybdb.so.5",
};
const SUCCEED: c_int = 1;
const NO_MORE_RESULTS: c_int = 2;
const REG_ROW: c_int = -1;
const NO_MORE_ROWS: c_int = -2;
const INT_CANCEL: c_int = 2;
const DB_IN: c_int = 1;
const VERSION_5_0: u8 = 2;
const SET_USER: c_int = 2;
const SET_PASSWORD: c_int = 3;
const SET_APPLICATION: c_int = 5;
const SET_BULK: c_int = 6;
const SET_CHARSET: c_int = 10;
const SET_PACKET: c_int = 11;
const SET_ENCRYPTION: c_int = 1005;
/// Every server allows it.
const PACKET_BYTES: c_long = 2048;
/// The library's number for "see the server's message".
const SEE_SERVER: c_int = 20018;
/// Its numbers for text that it could not convert, and has changed.
const GARBLED: std::ops::RangeInclusive<c_int> = 2400..=2404;
/// The server only informs of a table that it could not lock.
pub(super) const NOT_LOCKED: i32 = 12207;
/// And of a full log, for which it would then wait without end.
pub(super) const LOG_FULL: i32 = 7415;
/// The library reads a value of a fixed size whatever length it is told, and none is larger.
const LARGEST_FIXED: usize = 40;

type Handle = *mut c_void;
type Text = *const c_char;
type OnError = unsafe extern "C" fn(Handle, c_int, c_int, c_int, Text, Text) -> c_int;
type OnMessage = unsafe extern "C" fn(Handle, c_int, c_int, c_int, Text, Text, Text, c_int) -> c_int;
type OnWait = extern "C" fn(Handle) -> c_int;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        struct Library {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
            _loaded: libloading::Library,
        }

        impl Library {
            /// # Safety
            /// The file is FreeTDS's.
            unsafe fn load(file: &std::ffi::OsStr) -> Result<Self, libloading::Error> {
                unsafe {
                    let loaded = libloading::Library::new(file)?;
                    Ok(Self { $($name: *loaded.get(stringify!($name).as_bytes())?,)* _loaded: loaded })
                }
            }
        }
    };
}

functions! {
    dbinit() -> c_int;
    dberrhandle(OnError) -> Handle;
    dbmsghandle(OnMessage) -> Handle;
    dblogin() -> Handle;
    dbloginfree(Handle);
    dbsetlname(Handle, Text, c_int) -> c_int;
    dbsetlbool(Handle, c_int, c_int) -> c_int;
    dbsetllong(Handle, c_long, c_int) -> c_int;
    dbsetlversion(Handle, u8) -> c_int;
    tdsdbopen(Handle, Text, c_int) -> Handle;
    dbsetinterrupt(Handle, OnWait, OnWait);
    dbclose(Handle);
    dbdead(Handle) -> u8;
    dbcancel(Handle) -> c_int;
    dbcmd(Handle, Text) -> c_int;
    dbsqlexec(Handle) -> c_int;
    dbresults(Handle) -> c_int;
    dbnumcols(Handle) -> c_int;
    dbcolname(Handle, c_int) -> Text;
    dbcoltype(Handle, c_int) -> c_int;
    dbcolutype(Handle, c_int) -> c_int;
    dbcollen(Handle, c_int) -> c_int;
    dbcoltypeinfo(Handle, c_int) -> *const [c_int; 2];
    dbnextrow(Handle) -> c_int;
    dbdata(Handle, c_int) -> *const u8;
    dbdatlen(Handle, c_int) -> c_int;
    bcp_init(Handle, Text, Text, Text, c_int) -> c_int;
    bcp_bind(Handle, *const u8, c_int, c_int, *const u8, c_int, c_int, c_int) -> c_int;
    bcp_colptr(Handle, *const u8, c_int) -> c_int;
    bcp_collen(Handle, c_int, c_int) -> c_int;
    bcp_sendrow(Handle) -> c_int;
    bcp_done(Handle) -> c_int;
}

static LIBRARY: LazyLock<Result<Library, String>> = LazyLock::new(|| {
    let file = std::env::var_os("INTACT_FREETDS").unwrap_or(FILE.into());
    // SAFETY: the user names the library. Without handlers of ours it would end the process at any error.
    unsafe {
        let library = Library::load(&file).map_err(|error| crate::with_causes(&error))?;
        (library.dbinit)();
        (library.dberrhandle)(on_error);
        (library.dbmsghandle)(on_message);
        Ok(library)
    }
});

/// What the handlers are told. The library calls them on the thread that has called it.
#[derive(Default)]
struct Heard {
    fault: Option<(i32, String)>,
    is_garbled: bool,
    cancel: Option<Cancel>,
}

thread_local!(static HEARD: RefCell<Heard> = RefCell::default());

/// # Safety
/// It is null, or ends in a NUL.
unsafe fn owned(text: Text) -> String {
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().trim_end().to_owned() }
}

unsafe extern "C" fn on_error(_: Handle, _: c_int, number: c_int, _: c_int, text: Text, cause: Text) -> c_int {
    // SAFETY: both are C strings or null.
    let [text, cause] = [text, cause].map(|text| unsafe { owned(text) });
    let text = if cause.is_empty() { text } else { format!("{text}: {cause}") };
    let _ = HEARD.try_with(|heard| match &mut *heard.borrow_mut() {
        heard if GARBLED.contains(&number) => heard.is_garbled = true,
        heard if number != SEE_SERVER => _ = heard.fault.get_or_insert((number, text)),
        _ => {}
    });
    INT_CANCEL
}

unsafe extern "C" fn on_message(
    _: Handle,
    number: c_int,
    _: c_int,
    severity: c_int,
    text: Text,
    _: Text,
    _: Text,
    _: c_int,
) -> c_int {
    if severity > 10 || [NOT_LOCKED, LOG_FULL].contains(&number) {
        // SAFETY: it is a C string or null.
        let text = unsafe { owned(text) };
        let _ = HEARD.try_with(|heard| _ = heard.borrow_mut().fault.get_or_insert((number, text)));
    }
    0
}

/// The library asks once a second while it waits.
extern "C" fn is_cancelled(_: Handle) -> c_int {
    let is_over = |heard: &Heard| {
        heard.cancel.as_ref().is_some_and(Cancel::is_cancelled) || matches!(heard.fault, Some((LOG_FULL, _)))
    };
    HEARD.try_with(|heard| is_over(&heard.borrow())).unwrap_or(false).into()
}

extern "C" fn give_up(_: Handle) -> c_int {
    INT_CANCEL
}

fn c_text(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::failed("FreeTDS takes no NUL in a statement or a setting"))
}

/// A result's column.
pub(super) struct Described {
    pub name: String,
    pub code: i32,
    pub user_type: i32,
    pub bytes: i32,
    pub digits: [i32; 2],
}

pub(super) enum Next {
    Row,
    /// A row with text that the library has changed.
    Garbled,
    End,
}

/// A connection. `explain` turns the number and text of a fault into an error.
pub(super) struct Link {
    library: &'static Library,
    handle: NonNull<c_void>,
    cancel: Cancel,
    explain: fn(i32, &str) -> Error,
    /// Each column's value, while rows are bulk copied.
    bound: Vec<Vec<u8>>,
}

// SAFETY: the library lets any one thread at a time use a connection.
unsafe impl Send for Link {}

// SAFETY, for the calls below: the handle is open until `drop`, and each text outlives its call.
impl Link {
    pub fn open(settings: &Settings, cancel: Cancel, explain: fn(i32, &str) -> Error) -> Result<Self> {
        let library = LIBRARY.as_ref().map_err(|reason| {
            Error::failed(format!("cannot load FreeTDS: {reason}"))
                .with_help("install FreeTDS 1.0 or later (Debian's libsybdb5), or name its libsybdb in INTACT_FREETDS")
        })?;
        let mut names = vec![(SET_USER, c_text(&settings.user)?), (SET_PASSWORD, c_text(&settings.password)?)];
        names.extend([(SET_APPLICATION, c"intact".into()), (SET_CHARSET, c"UTF-8".into())]);
        names.extend(settings.encrypts_password.then(|| (SET_ENCRYPTION, c"require".into())));
        let server = c_text(&settings.server)?;
        HEARD.take();
        let handle = unsafe {
            let login = (library.dblogin)();
            let is_set = (library.dbsetlversion)(login, VERSION_5_0) == SUCCEED
                && (library.dbsetlbool)(login, 1, SET_BULK) == SUCCEED
                && (library.dbsetllong)(login, PACKET_BYTES, SET_PACKET) == SUCCEED
                && names.iter().all(|(which, name)| (library.dbsetlname)(login, name.as_ptr(), *which) == SUCCEED);
            let handle = if is_set { (library.tdsdbopen)(login, server.as_ptr(), 0) } else { ptr::null_mut() };
            (library.dbloginfree)(login);
            handle
        };
        let (number, text) = HEARD.take().fault.unwrap_or((0, "FreeTDS gave no reason".to_owned()));
        let handle = NonNull::new(handle).ok_or_else(|| explain(number, &text))?;
        unsafe { (library.dbsetinterrupt)(handle.as_ptr(), is_cancelled, give_up) };
        Ok(Self { library, handle, cancel, explain, bound: Vec::new() })
    }

    /// Gives the outcome, unless that is `None` or a fault was reported; and whether text was changed.
    fn call<T>(&self, call: impl FnOnce(&Library, Handle) -> Option<T>) -> Result<(T, bool)> {
        HEARD.set(Heard { cancel: Some(self.cancel.clone()), ..Heard::default() });
        let (outcome, heard) = (call(self.library, self.handle.as_ptr()), HEARD.take());
        let (number, text) = match (outcome, heard.fault) {
            (Some(outcome), None) => return Ok((outcome, heard.is_garbled)),
            (_, Some(fault)) => fault,
            _ if heard.is_garbled => (0, "some text is not valid in the server's character set".to_owned()),
            _ => (0, "the server turned the statement down".to_owned()),
        };
        self.cancel.check()?;
        let error = (self.explain)(number, &text);
        Err(if self.is_dead() { error.because(Cause::Passing) } else { error })
    }

    fn is_dead(&self) -> bool {
        unsafe { (self.library.dbdead)(self.handle.as_ptr()) != 0 }
    }

    /// Starts a batch of statements, and gives up what is left of the last one.
    pub fn send(&mut self, sql: &str) -> Result<()> {
        self.cancel.check()?;
        let sql = c_text(sql)?;
        let send = |it: &Library, own| unsafe {
            (it.dbcancel)(own);
            HEARD.with_borrow_mut(|heard| heard.fault = None);
            ((it.dbcmd)(own, sql.as_ptr()) == SUCCEED && (it.dbsqlexec)(own) == SUCCEED).then_some(())
        };
        match self.call(send)? {
            ((), true) => Err(Error::failed("the server's character set cannot spell a name in the statement")),
            ((), false) => Ok(()),
        }
    }

    /// The columns of the next statement that gives rows.
    pub fn next_result(&mut self) -> Result<Option<Vec<Described>>> {
        let next = |it: &Library, own| unsafe {
            loop {
                match (it.dbresults)(own) {
                    NO_MORE_RESULTS => return Some(None),
                    SUCCEED if (it.dbnumcols)(own) <= 0 => {}
                    SUCCEED => break,
                    _ => return None,
                }
            }
            let describe = |number| Described {
                name: owned((it.dbcolname)(own, number)),
                code: (it.dbcoltype)(own, number),
                user_type: (it.dbcolutype)(own, number),
                bytes: (it.dbcollen)(own, number),
                digits: (it.dbcoltypeinfo)(own, number).as_ref().copied().unwrap_or_default(),
            };
            Some(Some((1..=(it.dbnumcols)(own)).map(describe).collect()))
        };
        self.call(next).map(|(columns, _)| columns)
    }

    pub fn next_row(&mut self) -> Result<Next> {
        let next =
            |it: &Library, own| Some(unsafe { (it.dbnextrow)(own) }).filter(|it| [REG_ROW, NO_MORE_ROWS].contains(it));
        Ok(match self.call(next)? {
            (NO_MORE_ROWS, _) => Next::End,
            (_, true) => Next::Garbled,
            _ => Next::Row,
        })
    }

    /// A value of the row, in the library's own layout. `None` is NULL.
    pub fn value(&self, column: usize) -> Option<&[u8]> {
        let (it, own, number) = (self.library, self.handle.as_ptr(), c_int::try_from(column + 1).ok()?);
        // The bytes stay until the next row, which needs `&mut self`.
        unsafe {
            let (start, length) = ((it.dbdata)(own, number), usize::try_from((it.dbdatlen)(own, number)).ok()?);
            // ASE has no empty values, and sends one for a large value that was set to NULL.
            (!start.is_null() && length > 0).then(|| std::slice::from_raw_parts(start, length))
        }
    }

    /// The table has at most 254 columns, past which the library would overrun a buffer.
    pub fn start_bulk(&mut self, table: &str, columns: u8) -> Result<()> {
        let (table, none) = (c_text(table)?, ptr::null());
        self.bound = vec![Vec::new(); columns.into()];
        let start = |it: &Library, own| unsafe {
            // No prefix or terminator, and the column's own type.
            let bind = |number| (it.bcp_bind)(own, none, 0, 0, none, 0, 0, number) == SUCCEED;
            let is_ready = (it.bcp_init)(own, table.as_ptr(), ptr::null(), ptr::null(), DB_IN) == SUCCEED;
            (is_ready && (1..=columns.into()).all(bind)).then_some(())
        };
        self.call(start).map(drop)
    }

    /// Each value is in the layout that [`value`](Self::value) gives. One without bytes is NULL.
    pub fn send_row(&mut self, values: &[Vec<u8>]) -> Result<()> {
        for (bound, value) in self.bound.iter_mut().zip(values) {
            bound.clone_from(value);
            bound.resize(value.len().max(LARGEST_FIXED), 0);
        }
        let send = |it: &Library, own| unsafe {
            for (number, (bound, value)) in (1..).zip(self.bound.iter().zip(values)) {
                (it.bcp_colptr)(own, bound.as_ptr(), number);
                (it.bcp_collen)(own, value.len().try_into().ok()?, number);
            }
            (values.len() == self.bound.len() && (it.bcp_sendrow)(own) == SUCCEED).then_some(())
        };
        self.call(send).map(drop)
    }

    /// Says how many rows the server took.
    pub fn end_bulk(&mut self) -> Result<u64> {
        self.call(|it, own| unsafe { (it.bcp_done)(own) }.try_into().ok()).map(|(rows, _)| rows)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // SAFETY: nothing uses the handle after this.
        unsafe { (self.library.dbclose)(self.handle.as_ptr()) }
    }
}
