import type { Model, ModelFailure, ModelReply, ModelRequest } from '../agent/model-port.js';

const NO_ROUTE = /^\S+ answered 40[45]:/;

/** A model behind a gateway, which may pass on its provider's own API or only speak Chat Completions. */
export class GatewayModel implements Model {
  private triesChat = false;

  /** `gateway` is shared by all runs, so that the route is missed only once. */
  constructor(
    private readonly own: Model,
    private readonly chat: Model,
    private readonly gateway: { isChatOnly: boolean },
  ) {}

  async call(
    request: ModelRequest,
    signal: AbortSignal,
    onText?: (text: string) => void,
  ): Promise<ModelReply | ModelFailure> {
    const model = this.current();
    const result = await model.call(request, signal, onText);
    if (model === this.chat) {
      this.gateway.isChatOnly ||= result.kind === 'reply';
      return result;
    }
    if (result.kind === 'reply' || !NO_ROUTE.test(result.error.message)) return result;
    this.triesChat = true;
    return { ...result, fault: 'field_refused' };
  }

  countInput(request: ModelRequest, signal: AbortSignal): Promise<number | null> {
    return this.current().countInput(request, signal);
  }

  private current(): Model {
    return this.triesChat || this.gateway.isChatOnly ? this.chat : this.own;
  }
}
