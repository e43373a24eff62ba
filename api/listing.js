// Compares the public API of each entry point with its listing in this folder. With --update, rewrites the listings.
import console from 'node:console';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import process from 'node:process';
import { parseArgs } from 'node:util';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';

const { update = false } = parseArgs({ options: { update: { type: 'boolean' } } }).values;
const projectFolder = resolve(import.meta.dirname, '..');
const packageJsonFullPath = resolve(projectFolder, 'package.json');
const entries = Object.entries(JSON.parse(readFileSync(packageJsonFullPath, 'utf8')).exports)
  .filter(([, conditions]) => conditions.import)
  .map(([path, conditions]) => ({
    name: path.slice(2) || 'index',
    types: resolve(projectFolder, conditions.import.types),
  }));
const files = entries.map(({ types }) => types);

function configFor({ name, types }) {
  const silent = { logLevel: 'none', addToApiReportFile: false };
  const configObject = {
    projectFolder,
    mainEntryPointFilePath: types,
    newlineKind: 'lf',
    compiler: { overrideTsconfig: { compilerOptions: { module: 'nodenext', strict: true, types: ['node'] }, files } },
    apiReport: {
      enabled: true,
      reportFileName: name,
      reportFolder: import.meta.dirname,
      reportTempFolder: resolve(projectFolder, 'node_modules/.cache/api'),
      // A type that users meet in a signature is public, whether or not it is exported by name.
      includeForgottenExports: true,
    },
    messages: {
      extractorMessageReporting: { default: silent },
      compilerMessageReporting: { default: { logLevel: 'error' } },
    },
  };
  return ExtractorConfig.prepare({ configObject, packageJsonFullPath });
}

const configs = entries.map(configFor);
const compilerState = CompilerState.create(configs[0], { additionalEntryPoints: files });
const options = { compilerState, localBuild: update, printApiReportDiff: !update };
const results = configs.map((config) => Extractor.invoke(config, options));

if (results.some(({ succeeded }) => !succeeded)) {
  console.error('The public API differs from its listing. If that is intended, run: npm run api:update');
  process.exitCode = 1;
}
