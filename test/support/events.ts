/** Opens a job's event stream. `seen` grows as events arrive, and `ended` gives them all once the server closes it. */
export async function followEvents(url: string, jobId: string, headers: Record<string, string> = {}) {
  const response = await fetch(`${url}/v1/jobs/${jobId}/events`, { headers });
  const seen: ReturnType<typeof JSON.parse>[] = [];
  async function read() {
    let rest = '';
    for await (const text of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
      const frames = (rest + text).split('\n\n');
      rest = frames.pop() ?? '';
      for (const frame of frames) {
        const data = /^data: (.*)$/m.exec(frame)?.[1];
        if (data) seen.push({ id: /^id: (.*)$/m.exec(frame)?.[1], ...JSON.parse(data) });
      }
    }
    return seen;
  }
  return { status: response.status, seen, ended: read() };
}
