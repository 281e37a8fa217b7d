/** Generated keys are longer than this, or have digits among their letters. */
const MAX_PHRASE_LENGTH = 15;
const WORD = /^(\p{Lu}?\p{Ll}+|\p{Lu}+|\p{Lo}+|\d+)$/u;
/** Random letters seldom go this far without four consonants in a row. */
const LONG_WORD = /^(?!.*[^aeiouy]{4})\p{L}{1,20}$/iu;
const SIGN_OF_A_KEY = /key|secret|token|pass|\d/i;

/**
 * What to hide in answers, tools' arguments and their results. A key or password that is an ordinary word, such as
 * "anything" or "postgres", is hidden there only where it stands as a credential.
 */
export function secretsInContent(secrets: readonly string[]): string[] {
  return secrets.flatMap((secret) => (isOrdinary(secret) ? [`Bearer ${secret}`, `:${secret}@`] : [secret]));
}

/** A word, a short number, or a phrase such as "not-needed". */
function isOrdinary(secret: string): boolean {
  const short = secret.length <= MAX_PHRASE_LENGTH;
  if (WORD.test(secret)) return short || LONG_WORD.test(secret);
  return short && !SIGN_OF_A_KEY.test(secret) && secret.split(/[ _-]/).every((word) => WORD.test(word));
}

export type Hide = (text: string) => string;

/** Hides each secret, also where it was quoted into JSON or a URL. */
export function hiderOf(secrets: readonly string[]): Hide {
  const quoted = secrets.flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret)]);
  // Longest first: hiding a secret that is part of another would leave the rest of that one readable.
  const forms = [...new Set(quoted)].filter((form) => form !== '').sort((a, b) => b.length - a.length);
  return (text) => forms.reduce((rest, form) => (rest.includes(form) ? rest.replaceAll(form, '[secret]') : rest), text);
}

export function withoutSecrets(text: string, secrets: readonly string[]): string {
  return hiderOf(secrets)(text);
}
