import type { ConfigService } from '@nestjs/config';

/** Milliseconds until a deferred recipient's second send. Greylisting rejects an immediate retry. */
export function getGreylistDelay(config: ConfigService): number {
  const seconds = Number(config.get('GREYLIST_SECONDS', 60));
  if (!(seconds >= 0)) throw new Error('GREYLIST_SECONDS must be a number of seconds, such as 300');
  return seconds * 1000;
}
