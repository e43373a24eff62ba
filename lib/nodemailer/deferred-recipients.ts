interface RecipientRejection {
  readonly recipient?: string;
  readonly responseCode?: number;
}

/**
 * Returns the recipients that the server deferred with a 4xx reply. `info` is the result or the error of `sendMail`.
 * A send resolves as soon as one recipient is accepted, so only these may be sent the mail again.
 */
export function deferredRecipients(info: object): string[] {
  const { rejectedErrors = [] } = info as { rejectedErrors?: readonly RecipientRejection[] };
  return rejectedErrors.flatMap(({ recipient, responseCode = 0 }) =>
    recipient && responseCode >= 400 && responseCode < 500 ? [recipient] : [],
  );
}
