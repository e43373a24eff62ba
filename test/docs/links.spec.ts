import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from '@jest/globals';
import { isPackaged, type Page, pagePaths, readPage, ROOT } from './pages.js';

const ABSOLUTE_URL = /^([a-z][a-z+.-]*:|\/\/)/i;

function isResolvable(page: Page, target: string) {
  const [file, anchor] = target.split('#').map(decodeURIComponent);
  if (!file) return !anchor || page.anchors.includes(anchor);
  const path = join(dirname(page.path), file);
  if (!existsSync(join(ROOT, path)) || (isPackaged(page.path) && !isPackaged(path))) return false;
  return !anchor || !path.endsWith('.md') || readPage(path).anchors.includes(anchor);
}

const findBrokenLinks = (page: Page) =>
  page.links
    .filter(({ target }) => !ABSOLUTE_URL.test(target) && !isResolvable(page, target))
    .map(({ target, line }) => `${page.path}:${line}: ${target}`);

it.each(pagePaths)('resolves the relative links in %s', (path) => {
  expect(findBrokenLinks(readPage(path))).toEqual([]);
});

it('reports the page and line of each kind of broken link, and no valid link', () => {
  const text = `# The \`@Retryable()\` decorator
[a](#the-retryable-decorator) [b](recipes.md#poll-until-ready) [c](../README.md) [d](https://example.com/x) \`[e](code.md)\`

[f](missing.md) [g](#missing)

| Table |
| --- |
| [h](recipes.md#missing) |

![i](missing.svg)

<img src="missing.png">`;
  expect(findBrokenLinks(readPage('docs/faulty.md', text))).toEqual([
    'docs/faulty.md:4: missing.md',
    'docs/faulty.md:4: #missing',
    'docs/faulty.md:8: recipes.md#missing',
    'docs/faulty.md:10: missing.svg',
    'docs/faulty.md:12: missing.png',
  ]);
});

it.each([
  ['README.md', '[a](CONTRIBUTING.md) [b](LICENSE) [c](docs)', ['README.md:1: CONTRIBUTING.md']],
  ['docs/faulty.md', '[a](../lib/index.ts) [b](../CHANGELOG.md)', ['docs/faulty.md:1: ../lib/index.ts']],
  ['CONTRIBUTING.md', '[a](lib/index.ts)', []],
])('reports a link from %s to an unpackaged file only if the page is packaged', (path, text, expected) => {
  expect(findBrokenLinks(readPage(path, text))).toEqual(expected);
});
