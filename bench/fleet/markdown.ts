export const printRow = (...cells: string[]): void => console.log(`| ${cells.join(' | ')} |`);

export function printHead(...cells: string[]): void {
  console.log();
  printRow(...cells);
  printRow(...cells.map(() => '---'));
}

/** A missed target sets the exit code. */
export function checkTarget(isMet: boolean | undefined): string {
  if (isMet === false) process.exitCode = 1;
  return isMet === undefined ? '' : isMet ? 'met' : 'MISSED';
}
