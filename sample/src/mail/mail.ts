export interface Mail {
  readonly to: string[];
  readonly subject: string;
  readonly text: string;
}

/** The delivery status for one recipient. An `unknown` one may have arrived, so it is not sent again. */
export type Delivery = 'sent' | 'deferred' | 'failed' | 'unknown';

/** Keeps trying a mail that a server has deferred, as greylisting does for minutes. */
export abstract class DeferredMail {
  /** Takes a mail for one recipient, so that an attempt cannot partially succeed. */
  abstract add(mail: Mail): void | Promise<void>;
}
