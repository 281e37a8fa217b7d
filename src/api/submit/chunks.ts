const MAX_ITEMS = 250;
const MAX_CHARACTERS = 1_000_000;
/** An upload's lease is renewed with each chunk. */
const MAX_GATHER_MS = 1000;

/** Groups jobs with their specs, so that no script holds Redis up. */
export async function* chunks<Item extends { spec: string }>(items: AsyncIterable<Item>): AsyncGenerator<Item[]> {
  let chunk: Item[] = [];
  let characters = 0;
  let startedAt = performance.now();
  for await (const item of items) {
    chunk.push(item);
    characters += item.spec.length;
    if (chunk.length < MAX_ITEMS && characters < MAX_CHARACTERS && performance.now() - startedAt < MAX_GATHER_MS)
      continue;
    yield chunk;
    [chunk, characters, startedAt] = [[], 0, performance.now()];
  }
  if (chunk.length > 0) yield chunk;
}
