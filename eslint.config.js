import js from "@eslint/js";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "write", "writeln"];

export default [
  {
    files: ["crates/intact/src/page/*.js"],
    languageOptions: { sourceType: "script", ecmaVersion: 2022 },
    rules: {
      ...js.configs.recommended.rules,
      // The scripts share one scope, which tsc sees whole.
      "no-undef": "off",
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...MARKUP.map((property) => ({ property, message: "Names and values must stay text." })),
      ],
    },
  },
];
