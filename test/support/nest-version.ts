import { it } from '@jest/globals';

/** The package suite sets `NEST_MAJOR` when it runs specs on an older Nest. The checkout has the latest major. */
const nestMajor = Number(process.env.NEST_MAJOR ?? Infinity);

/** `it` for a test whose setup needs Nest `minMajor` or later. The test is skipped on older majors. */
export const itSinceNest = (minMajor) => (nestMajor >= minMajor ? it : it.skip);
