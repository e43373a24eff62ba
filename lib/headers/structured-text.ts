import { DisplayString, isAscii, serializeBareItem, Token } from 'structured-headers';

/** Serializes `text` as a String if it is printable ASCII, and as a Display String otherwise. */
export function formatText(text: string): string {
  return serializeBareItem(isAscii(text) ? text : new DisplayString(text));
}

/** Converts a Token or a Display String to a string. Returns any other `value` unchanged. */
export function unwrapText(value: unknown): unknown {
  return value instanceof Token || value instanceof DisplayString ? value.toString() : value;
}
