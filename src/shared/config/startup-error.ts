/** A reason not to start that the person can mend. It is shown as one sentence, with no stack trace. */
export class StartupError extends Error {}
