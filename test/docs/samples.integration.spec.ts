import { beforeAll, expect, it } from '@jest/globals';
import { getCompileErrors } from './compile.js';
import { pagePaths, readPage } from './pages.js';

const invalidPage = readPage(
  'docs/faulty.md',
  `# Faulty
~~~ts
import { RetryPolicy } from 'nestjs-safe-retry';
new RetryPolicy({ retries: 3 });
~~~
~~~ts
const declaredElsewhere = (untyped) => untyped;
~~~
- In a list:
  ~~~typescript
  declaredElsewhere(1);
  ~~~
~~~ts
import { missing } from 'nestjs-safe-retry/pg';
import { Call } from 'nestjs-safe-retry/core/execution/call';
const unfinished = ;
~~~
~~~js
notChecked();
~~~`,
);
const pages = pagePaths.map((path) => readPage(path));
let errors: string[];
const getPageErrors = (path) => errors.filter((error) => error.startsWith(`${path}:`));

beforeAll(() => {
  errors = getCompileErrors([...pages, invalidPage]);
}, 300_000);

it.each(pages.filter(({ blocks }) => blocks.length > 0).map(({ path }) => path))('compiles the code in %s', (path) => {
  expect(getPageErrors(path)).toEqual([]);
});

it('reports the page and line of each kind of compile error', () => {
  expect(getPageErrors(invalidPage.path).map((error) => error.split(' ', 2).join(' '))).toEqual([
    'docs/faulty.md:4: TS2353',
    'docs/faulty.md:7: TS7006',
    'docs/faulty.md:11: TS2304',
    'docs/faulty.md:16: TS1109',
    'docs/faulty.md:14: TS2305',
    'docs/faulty.md:15: TS2307',
  ]);
});
