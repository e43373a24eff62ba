import js from '@eslint/js';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

/** Imports point inward: each directory of lib/ lists the directories that it may use. */
const core = ['util', 'classification', 'core'];
const root = [...core, 'rxjs', 'periodic', 'nest'];
const layers = {
  util: [],
  classification: ['util'],
  core,
  rxjs: core,
  periodic: [...core, 'rxjs'],
  nest: root,
  headers: core,
  simulator: [...core, 'periodic'],
  pg: core,
  nodemailer: core,
  bullmq: core,
  http: [...core, 'headers'],
  server: [...root, 'headers'],
  redis: root,
  otel: root,
  terminus: root,
  testing: [...root, 'simulator'],
  cli: [...core, 'simulator'],
};
const zones = Object.entries(layers).map(([directory, allowed]) => ({
  target: `lib/${directory}`,
  from: 'lib',
  except: [...new Set([directory, ...allowed])].map((name) => `./${name}`),
}));

export default defineConfig(
  { ignores: ['**/dist', '**/coverage'] },
  js.configs.recommended,
  {
    files: ['**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: { allowDefaultProject: ['jest.config.ts'] } } },
    rules: {
      // A retry library passes on whatever was thrown, Error or not.
      '@typescript-eslint/only-throw-error': 'off',
      '@typescript-eslint/prefer-promise-reject-errors': 'off',
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', varsIgnorePattern: '^_' }],
    },
  },
  {
    files: ['lib/**', 'sample/**/*.ts'],
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts'],
      'import-x/resolver-next': [createNodeResolver({ extensionAlias: { '.js': ['.ts', '.js'] } })],
    },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      'import-x/no-restricted-paths': ['error', { zones }],
    },
  },
  {
    files: core.map((directory) => `lib/${directory}/**`),
    rules: { 'no-restricted-imports': ['error', { patterns: ['@nestjs/*', 'rxjs', 'rxjs/*'] }] },
  },
  {
    // Tests carry no type annotations, and fake asynchronous work without awaiting any.
    files: ['test/**/*.ts'],
    rules: Object.fromEntries(
      [
        'no-explicit-any',
        'no-unsafe-argument',
        'no-unsafe-assignment',
        'no-unsafe-call',
        'no-unsafe-member-access',
        'no-unsafe-return',
        'require-await',
        'unbound-method',
      ].map((rule) => [`@typescript-eslint/${rule}`, 'off']),
    ),
  },
);
