/** A failing response, in the shape that the classifier reads. */
export interface FailingStatus<R> {
  readonly status: number;
  readonly response: R;
  readonly request: { readonly method: string };
  readonly data: unknown;
}

/** How a policy's predicates and hooks see a failing status that the client does not throw. The caller never does. */
export class HttpStatusError<R = Response> extends Error {
  override readonly name = 'HttpStatusError';
  readonly status: number;
  declare readonly response: R;
  /** The JSON body, if it was read to classify the failure. */
  declare readonly data: unknown;

  constructor({ status, response, request, data }: FailingStatus<R>) {
    super(`The server answered with status ${status}`);
    this.status = status;
    // Not enumerable, so that a logger which prints the error prints no URL and no body.
    Object.defineProperties(this, {
      response: { value: response },
      request: { value: request },
      data: { value: data },
    });
  }
}
