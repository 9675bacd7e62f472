import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const sources = defineConfig({
  files: ["**/*.ts", "**/*.tsx"],
  ignores: ["generated/**"],
  extends: [js.configs.recommended, typescript.configs.strictTypeChecked],
  languageOptions: { parserOptions: { projectService: true } },
  plugins: { hooks },
  rules: {
    "hooks/rules-of-hooks": "error",
    "hooks/exhaustive-deps": "error",
    "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
    "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
    // What users log is text. Nothing may parse it as markup.
    "no-restricted-syntax": [
      "error",
      "JSXAttribute[name.name='dangerouslySetInnerHTML']",
      "MemberExpression[property.name=/^(innerHTML|outerHTML|insertAdjacentHTML)$/]",
    ],
  },
});

export default defineConfig(sources, {
  files: ["**/*.test.ts", "tests/*.ts"],
  extends: [typescript.configs.disableTypeChecked],
});
