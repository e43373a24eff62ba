import { execFile } from 'node:child_process';
import { mkdtempDisposableSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const repositoryRoot = fileURLToPath(new URL('../..', import.meta.url));

/**
 * Compiles the script at `sourcePath`, relative to the repository, to run it in a child process. ts-node's loader cannot
 * resolve Nest 12's subpaths. Returns the path of the output, and a function that removes it.
 */
export async function compileFixture(sourcePath: string) {
  const { path: outputDirectory, remove } = mkdtempDisposableSync(join(tmpdir(), 'retry-script-'));
  const config = {
    extends: join(repositoryRoot, 'tsconfig.json'),
    compilerOptions: { noCheck: true, outDir: '.' },
    files: [join(repositoryRoot, sourcePath)],
    include: [],
  };
  writeFileSync(join(outputDirectory, 'tsconfig.json'), JSON.stringify(config));
  writeFileSync(join(outputDirectory, 'package.json'), JSON.stringify({ type: 'module' }));
  symlinkSync(join(repositoryRoot, 'node_modules'), join(outputDirectory, 'node_modules'), 'junction');
  const options = { cwd: outputDirectory, timeout: 60_000 };
  await promisify(execFile)(process.execPath, ['node_modules/typescript/bin/tsc'], options);
  return { path: join(outputDirectory, sourcePath.replace(/ts$/, 'js')), remove };
}
