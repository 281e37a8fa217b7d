// Every piece of JSON that holds users' or models' data is read and written here.

export function parseJson<Value = unknown>(text: string): Value {
  return JSON.parse(text);
}

export function stringifyJson(value: unknown): string {
  return JSON.stringify(value);
}
