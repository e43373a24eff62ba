import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';

export const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));
export const manifest = JSON.parse(readFileSync(join(CHECKOUT, 'package.json'), 'utf8'));

/** The environment without the variables that npm and jest set for this run. */
export const userEnvironment = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(npm_(package|lifecycle|config_local)|JEST_|NODE_ENV$)/.test(name)),
);

/** A directory in which commands run. */
export class WorkingDirectory {
  constructor(
    readonly path: string,
    private readonly env = userEnvironment,
  ) {
    mkdirSync(path, { recursive: true });
  }

  static createTemporary() {
    return new WorkingDirectory(mkdtempSync(join(tmpdir(), 'safe-retry-package-')));
  }

  createSubdirectory(name: string) {
    return new WorkingDirectory(join(this.path, name));
  }

  hasFile(name: string) {
    return existsSync(join(this.path, name));
  }

  write(name: string, content: string | object) {
    const file = join(this.path, name);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, typeof content === 'string' ? content : JSON.stringify(content));
  }

  /** Copies the file or directory `source` of the checkout to `name`. */
  copy(source: string, name = source) {
    cpSync(join(CHECKOUT, source), join(this.path, name), { recursive: true });
  }

  /** Rejects with the command's output if it fails. */
  async run(program: string, ...args: string[]) {
    try {
      return (await promisify(execFile)(program, args, { cwd: this.path, env: this.env, maxBuffer: 2 ** 26 })).stdout;
    } catch (error: any) {
      error.message += error.stdout;
      throw error;
    }
  }

  install(...packages: string[]) {
    return this.run('npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...packages);
  }

  remove() {
    rmSync(this.path, { recursive: true });
  }
}

/** Commits and packs a copy of the work tree: packing the checkout would delete dist/ while it may be in use. */
export async function packCopy(workspace: WorkingDirectory) {
  const source = workspace.createSubdirectory('source');
  const files = await new WorkingDirectory(CHECKOUT).run(
    'git',
    'ls-files',
    '-z',
    '--cached',
    '--others',
    '--exclude-standard',
  );
  for (const file of files.split('\0')) if (file && existsSync(join(CHECKOUT, file))) source.copy(file);

  const settings = ['user.name=test', 'user.email=test@example.test', 'commit.gpgsign=false'].flatMap((setting) => [
    '-c',
    setting,
  ]);
  await source.run('git', 'init');
  await source.run('git', 'add', '.');
  await source.run('git', ...settings, 'commit', '--message', 'Copy');

  symlinkSync(join(CHECKOUT, 'node_modules'), join(source.path, 'node_modules'), 'junction');
  await source.run('npm', 'pack', '--pack-destination', workspace.path);
  return {
    tarball: join(workspace.path, `${manifest.name}-${manifest.version}.tgz`),
    gitUrl: `git+${pathToFileURL(source.path).href}`,
  };
}
