import { join } from 'node:path';
import ts from 'typescript';
import { entryPoints, type Page, ROOT } from './pages.js';

/** The compiler options of a strict Nest application. */
export const compilerOptions: ts.CompilerOptions = {
  strict: true,
  target: ts.ScriptTarget.ES2025,
  lib: ['lib.esnext.d.ts'],
  module: ts.ModuleKind.NodeNext,
  moduleDetection: ts.ModuleDetectionKind.Force,
  isolatedModules: true,
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
  skipLibCheck: true,
  types: ['node'],
};

/** A block that starts with a comment such as `// src/main.ts` can be imported by the other blocks of its page. */
const FILE_NAME_COMMENT = /^\/\/ (\S+\.ts)\n/;

/** Type-checks all blocks in one program, and returns `page:line: message` for each error. */
export function getCompileErrors(pages: Page[]) {
  const samples = new Map(
    pages.flatMap(({ path, blocks }) =>
      blocks.map(({ code, line }) => [
        join(ROOT, path, FILE_NAME_COMMENT.exec(code)?.[1] ?? `${line}.ts`),
        // The padding makes line numbers in a block equal to those in its page.
        { path, code: '\n'.repeat(line - 1) + code },
      ]),
    ),
  );
  const paths = Object.fromEntries(Object.entries(entryPoints).map(([name, file]) => [name, [file]]));
  // The samples use only the part of Vitest's API that jest also has.
  paths.vitest = [join(ROOT, 'node_modules/@jest/globals/build/index.d.ts')];
  const options = { ...compilerOptions, paths, noEmit: true };
  const host = ts.createCompilerHost(options);
  host.readFile = (file) => samples.get(file)?.code ?? ts.sys.readFile(file);
  host.fileExists = (file) => samples.has(file) || ts.sys.fileExists(file);
  host.directoryExists = (directory) =>
    ts.sys.directoryExists(directory) || [...samples.keys()].some((file) => file.startsWith(`${directory}/`));
  host.getCurrentDirectory = () => ROOT;
  host.jsDocParsingMode = ts.JSDocParsingMode.ParseForTypeErrors;
  const program = ts.createProgram([...samples.keys()], options, host);

  return [...samples].flatMap(([name, { path }]) => {
    const file = program.getSourceFile(name)!;
    return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map((error) => {
      const { line } = file.getLineAndCharacterOfPosition(error.start ?? 0);
      return `${path}:${line + 1}: TS${error.code} ${ts.flattenDiagnosticMessageText(error.messageText, ' ')}`;
    });
  });
}
