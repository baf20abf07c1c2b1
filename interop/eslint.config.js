import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { ignores: ["page.js"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["page.js", "approval/*.js"], languageOptions: { globals: globals.browser } },
];
