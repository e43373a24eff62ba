import { Logger } from '@nestjs/common';
import { closest } from 'fastest-levenshtein';
import type { ParsedOptions } from '../core/options/resolved-options.js';
import type { FallbackPolicySource } from '../nest/collaborators.js';

/** Gives an unknown policy the default options. If `RetryModule` is imported, the name may be misspelt, so it warns. */
export class DefaultPolicySource implements FallbackPolicySource {
  private readonly reportedNames = new Set<string>();

  getOptions(name: string, registeredNames?: readonly string[]): ParsedOptions {
    if (registeredNames && !this.reportedNames.has(name)) {
      this.reportedNames.add(name);
      const advice =
        registeredNames.length > 0
          ? `The nearest registered name is "${closest(name, registeredNames)}".`
          : 'No policy is registered.';
      new Logger('Retry').warn(
        `The retry policy "${name}" is not registered. The test kit gives it the default options, but without the ` +
          `kit this is a RetryConfigError. ${advice}`,
      );
    }
    return { name };
  }
}
