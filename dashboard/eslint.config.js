import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['static/vendor'] },
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, uPlot: 'readonly' } },
    rules: { eqeqeq: ['error', 'smart'], 'prefer-const': 'error', 'no-var': 'error' },
  },
];
