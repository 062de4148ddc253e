const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { files: [".ci/**", "bench/**"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
  { files: ["io/dashboard/**", ".ci/browser/**"], languageOptions: { globals: globals.browser } },
];
