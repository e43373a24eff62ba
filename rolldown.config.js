import { globSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { defineConfig } from 'rolldown';
import manifest from './package.json' with { type: 'json' };

const publicEntries = Object.keys(manifest.exports)
  .filter((path) => path !== './package.json')
  .map((path) => `${path}/index`.slice(2));
/** The command, and the modules that `bench:fleet` imports. */
const internalEntries = ['cli/bin', ...globSync('simulator/*.ts', { cwd: 'lib' }).map((file) => file.slice(0, -3))];

function createConfig(format, entries) {
  return {
    input: Object.fromEntries(entries.map((entry) => [entry, `lib/${entry}.ts`])),
    platform: 'node',
    logLevel: 'warn',
    external: (id, importer) => Boolean(importer) && !/^[.\0]|^@oxc-project/.test(id) && !isAbsolute(id),
    output: {
      dir: `dist/${format}`,
      format,
      comments: false,
      esModule: true,
      chunkFileNames: 'chunks/[name].js',
      // Each file costs import time, so the root entry has two. The first is for the entries that need no Nest.
      codeSplitting: {
        groups: [
          { name: 'core', test: /lib[\\/](util|classification|core|periodic[\\/]ticker)\b/ },
          { name: 'nest', test: /lib[\\/](rxjs|periodic|nest)\b/ },
          { name: 'simulator', test: /lib[\\/]simulator\b/ },
        ],
      },
    },
    plugins: [
      {
        name: 'declare-format',
        generateBundle() {
          if (format === 'cjs')
            this.emitFile({ type: 'asset', fileName: 'package.json', source: '{"type":"commonjs"}' });
        },
      },
    ],
  };
}

export default defineConfig([
  createConfig('esm', [...publicEntries, ...internalEntries]),
  createConfig('cjs', publicEntries),
]);
