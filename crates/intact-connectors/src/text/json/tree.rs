//! The places in a record that columns come from. The tree grows as records show new members.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use intact_core::mapping::{Step, TableMap};
use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::text::scan::MAX_COLUMNS;

/// Objects that lie deeper are carried whole.
const MAX_FLATTENED: usize = 32;
pub(super) const RECORD: usize = 0;
pub(super) const ELEMENT: usize = 1;

#[derive(Clone, Default)]
struct Node {
    /// The members' names that lead to it.
    way: Vec<String>,
    root: usize,
    members: HashMap<String, usize>,
    /// The same nodes. Most records have their members in one order.
    in_order: Vec<usize>,
    items: Vec<(usize, usize)>,
    /// Its value is a column's without anyone asking, unless it is an object that `opens`.
    is_own: bool,
    /// All its members are its own columns.
    opens: bool,
    is_asked: bool,
    /// The count of the last object in which it was a member.
    met: u64,
}

/// Each node has two slots for values: an even one as a column of the file's own, and an odd one for a path.
#[derive(Clone)]
pub(in crate::text) struct Tree {
    nodes: Vec<Node>,
    /// The array that is applied.
    each: Option<usize>,
    pub has_met_each: bool,
    pub drops_empty: bool,
    flatten: bool,
    objects: u64,
    /// Each path as it is printed, with its slot.
    pub paths: Vec<(String, usize)>,
}

/// What a record or an element has.
#[derive(Default)]
pub(super) struct Found<'a> {
    pub values: Vec<(usize, &'a str)>,
    pub each: Option<&'a str>,
}

/// Where in the record it is wrong, as the text from there on and a count of lines past that, and why.
pub(super) type Fault<'a> = (&'a str, usize, String);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

struct Members<'a>(Vec<(Name<'a>, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: serde::Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(32)))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Fault<'a>> {
    serde_json::from_str(text).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        // A line end within a string is counted before it is found wrong.
        let lines = error.line().saturating_sub(1 + usize::from(error.column() == 0));
        (text, lines, format!("it is not JSON: {cause}"))
    })
}

impl Tree {
    pub fn new(map: &TableMap) -> Self {
        let is_own = map.needs_own_columns();
        let root = |root| Node { root, is_own, opens: is_own, ..Node::default() };
        let nodes = vec![root(RECORD), root(ELEMENT)];
        let mut tree = Self {
            nodes,
            each: None,
            has_met_each: false,
            drops_empty: map.records.drops_empty,
            flatten: map.records.flatten,
            objects: 0,
            paths: Vec::new(),
        };
        for step in map.records.each.iter().flat_map(|each| &each.steps) {
            // An object around the array would repeat all of that in each row.
            let outer = tree.each.unwrap_or(RECORD);
            tree.nodes[outer].opens = tree.nodes[outer].is_own && matches!(step, Step::Member(_));
            tree.each = Some(tree.reach(outer, std::slice::from_ref(step)));
        }
        tree.each = tree.each.or(map.records.each.as_ref().map(|_| RECORD));
        for path in map.paths() {
            let node = tree.reach(if path.is_rooted || tree.each.is_none() { RECORD } else { ELEMENT }, &path.steps);
            tree.nodes[node].is_asked = true;
            tree.paths.push((path.to_string(), 2 * node + 1));
        }
        tree.paths.sort();
        tree.paths.dedup();
        tree
    }

    pub fn slots(&self) -> usize {
        2 * self.nodes.len()
    }

    fn reach(&mut self, root: usize, steps: &[Step]) -> usize {
        steps.iter().fold(root, |node, step| match step {
            Step::Member(name) => self.nodes[node].members.get(name).copied().unwrap_or_else(|| self.grow(node, name)),
            Step::Index(index) => {
                self.nodes[node].items.iter().find(|(own, _)| own == index).map(|(_, item)| *item).unwrap_or_else(
                    || {
                        let item = self.nodes.len();
                        self.nodes.push(Node::default());
                        self.nodes[node].items.push((*index, item));
                        item
                    },
                )
            }
        })
    }

    fn grow(&mut self, parent: usize, name: &str) -> usize {
        let (index, parent) = (self.nodes.len(), &mut self.nodes[parent]);
        parent.members.insert(name.to_owned(), index);
        parent.in_order.push(index);
        let (way, root, is_own) = ([&parent.way[..], &[name.to_owned()]].concat(), parent.root, parent.opens);
        self.nodes.push(Node {
            opens: is_own && self.flatten && way.len() < MAX_FLATTENED,
            way,
            root,
            is_own,
            ..Node::default()
        });
        index
    }

    /// Adds the values that `text`, which is at `node`, has for columns. A root's text is checked to be JSON.
    pub(super) fn visit<'a>(&mut self, node: usize, text: &'a str, found: &mut Found<'a>) -> Result<(), Fault<'a>> {
        let own = &self.nodes[node];
        found.values.extend(own.is_asked.then_some((2 * node + 1, text)));
        let (mut is_value, is_each) = (own.is_own, self.each == Some(node));
        if text.starts_with('{') && (own.opens && !is_each || !own.members.is_empty()) {
            let Members(members) = parse(text)?;
            // An empty object has nowhere else to show.
            is_value &= !own.opens || (members.is_empty() && node > ELEMENT);
            self.visit_members(node, members, found)?;
        } else if text.starts_with('[') && !own.items.is_empty() {
            let items: Vec<&RawValue> = parse(text)?;
            for (item, value) in
                own.items.clone().into_iter().filter_map(|(index, item)| Some((item, items.get(index)?)))
            {
                self.visit(item, value.get(), found)?;
            }
        } else if node == RECORD {
            parse::<&RawValue>(text)?;
        }
        found.values.extend((is_value && !is_each).then_some((2 * node, text)));
        self.has_met_each |= is_each;
        found.each = found.each.or(is_each.then_some(text));
        Ok(())
    }

    fn visit_members<'a>(
        &mut self,
        node: usize,
        members: Vec<(Name<'a>, &'a RawValue)>,
        found: &mut Found<'a>,
    ) -> Result<(), Fault<'a>> {
        self.objects += 1;
        let object = self.objects;
        for (place, (Name(name), value)) in members.into_iter().enumerate() {
            let own = &self.nodes[node];
            let usual = own
                .in_order
                .get(place)
                .filter(|member| self.nodes[**member].way.last().is_some_and(|own| *own == name));
            let member = match usual.or_else(|| own.members.get(&*name)) {
                Some(member) => *member,
                None if !own.opens => continue,
                None if self.nodes.len() > MAX_COLUMNS => {
                    return Err((
                        value.get(),
                        0,
                        format!("its records have more than {MAX_COLUMNS} members between them; map the ones to copy"),
                    ));
                }
                None => self.grow(node, &name),
            };
            if std::mem::replace(&mut self.nodes[member].met, object) == object {
                return Err((value.get(), 0, format!("an object has the key `{}` twice", name.escape_debug())));
            }
            self.visit(member, value.get(), found)?;
        }
        Ok(())
    }

    /// The file's own columns, each with its slot. `is_used` says whether any record has a value in a slot.
    pub fn columns(&self, is_used: impl Fn(usize) -> bool) -> Vec<(String, usize)> {
        let (mut order, mut left) = (Vec::new(), vec![ELEMENT, RECORD]);
        while let Some(index) = left.pop() {
            let node = &self.nodes[index];
            let is_leaf = index > ELEMENT && (node.in_order.is_empty() || !node.opens) && self.each != Some(index);
            order.extend((node.is_own && (is_leaf || is_used(2 * index))).then_some(index));
            left.extend(node.in_order.iter().rev().filter(|_| self.each != Some(index)));
        }
        // A member of the record keeps its own name, whatever else would want it.
        let is_plain = |node: &Node| node.root == RECORD && node.way.len() == 1;
        let mut taken: HashSet<String> = order
            .iter()
            .map(|index| &self.nodes[*index])
            .filter(|node| is_plain(node))
            .map(|node| node.way.concat())
            .collect();
        let array = self.each.map_or(&[][..], |each| &self.nodes[each].way);
        let name = |index: usize| {
            let node = &self.nodes[index];
            let full = if node.root == ELEMENT { [array, &node.way].concat() } else { node.way.clone() };
            let wishes = [node.way.join("_"), full.join("_"), full.join("."), "value".to_owned()];
            let mut wishes = wishes
                .into_iter()
                .filter(|wish| !wish.is_empty())
                .chain((2..).map(|number| format!("{}_{number}", full.join("_"))));
            (
                if is_plain(node) {
                    node.way.concat()
                } else {
                    wishes.find(|wish| taken.insert(wish.clone())).unwrap_or_default()
                },
                2 * index,
            )
        };
        order.into_iter().map(name).collect()
    }
}
