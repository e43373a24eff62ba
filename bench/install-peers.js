import { execSync } from 'node:child_process';
import { existsSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';

const peers = join(import.meta.dirname, 'peers');
const link = join(import.meta.dirname, 'node_modules');
const changedAt = (file) => statSync(join(peers, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  execSync('npm ci --ignore-scripts --no-audit --no-fund', { cwd: peers, stdio: 'inherit' });
}

// A package.json in bench/ would stop benchmarks from importing the library by its own name, hence the link.
if (!existsSync(link)) symlinkSync(join(peers, 'node_modules'), link, 'junction');
