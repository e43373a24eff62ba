import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import GithubSlugger from 'github-slugger';
import MarkdownIt from 'markdown-it';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const markdown = new MarkdownIt({ html: true });
const { name, exports, files } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

/** Maps each import specifier of the package to its source file. */
export const entryPoints: Record<string, string> = Object.fromEntries(
  Object.keys(exports)
    .filter((subpath) => !subpath.endsWith('.json'))
    .map((subpath) => [name + subpath.slice(1), join(ROOT, 'lib', subpath, 'index.ts')]),
);

/** npm adds the last three files to every package. */
const packagedPaths: string[] = [...files, 'README.md', 'LICENSE', 'package.json'];

/** Returns whether the installed package contains `path`, which is relative to its root. */
export const isPackaged = (path: string) => packagedPaths.some((packaged) => `${path}/`.startsWith(`${packaged}/`));

export const pagePaths = ['', 'docs'].flatMap((directory) =>
  readdirSync(join(ROOT, directory))
    .filter((file) => file.endsWith('.md'))
    .map((file) => join(directory, file)),
);

export type Page = ReturnType<typeof readPage>;

function getLinkTargets(token): string[] {
  if (token.type.startsWith('html_'))
    return [...token.content.matchAll(/\b(?:href|src|srcset)="([^"]+)"/g)].map(([, target]) => target);
  const target = token.attrGet('href') ?? token.attrGet('src');
  return target ? [target] : [];
}

/**
 * Returns a page's anchors, links and TypeScript blocks. `line` is 1-based. A link has the line of its paragraph or
 * table row.
 */
export function readPage(path: string, text = readFileSync(join(ROOT, path), 'utf8')) {
  const anchors: string[] = [];
  const links: { target: string; line: number }[] = [];
  const blocks: { code: string; line: number; anchor: string | undefined }[] = [];
  const slugger = new GithubSlugger();
  const tokens = markdown.parse(text, {});
  let line = 1;
  for (const [index, token] of tokens.entries()) {
    if (token.map) line = token.map[0] + 1;
    const parts = token.children ?? [token];
    links.push(...parts.flatMap(getLinkTargets).map((target) => ({ target, line })));
    if (tokens[index - 1]?.type === 'heading_open')
      anchors.push(slugger.slug(parts.map(({ content }) => content).join('')));
    if (token.type === 'fence' && /^\s*(ts|typescript)\b/i.test(token.info))
      blocks.push({ code: token.content, line: line + 1, anchor: anchors.at(-1) });
  }
  return { path, anchors, links, blocks };
}
