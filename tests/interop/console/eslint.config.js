// Paths are from the repository's root, where ESLint is run.

import js from "@eslint/js";
import globals from "globals";

const HTML_SINKS = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error", "no-var": "error" } },
  {
    files: ["broker/console/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": [
        "error",
        ...HTML_SINKS.map((property) => ({ property, message: "Users' text must stay text." })),
      ],
    },
  },
  {
    files: ["tests/interop/console/*.js", "tests/interop/grpc/node/*.js"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
