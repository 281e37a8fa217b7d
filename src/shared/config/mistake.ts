/** Something wrong at one key of the configuration file. The loader adds the file's name. */
export class Mistake extends Error {
  constructor(path: readonly PropertyKey[], problem: string) {
    super(path.length > 0 ? `${path.join('.')}: ${problem}` : problem);
  }
}

/** The end of a sentence about a name that is not known: the likely one, or else all of them. */
export function suggest(name: string, known: readonly string[]): string {
  const meant = nearest(name, known);
  return meant ? `did you mean ${meant}?` : `use one of ${known.join(', ')}.`;
}

export function nearest(name: string, known: readonly string[]): string | undefined {
  return known
    .map((candidate) => ({ candidate, edits: editDistance(name.toLowerCase(), candidate.toLowerCase()) }))
    .filter(({ edits }) => edits <= Math.max(2, name.length / 4))
    .sort((a, b) => a.edits - b.edits)[0]?.candidate;
}

function editDistance(from: string, to: string): number {
  let above = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (let line = 0; line < from.length; line++) {
    const row = [line + 1];
    for (let column = 0; column < to.length; column++) {
      const replace = Number(above[column]) + (from[line] === to[column] ? 0 : 1);
      row.push(Math.min(replace, Number(above[column + 1]) + 1, Number(row[column]) + 1));
    }
    above = row;
  }
  return Number(above[to.length]);
}
