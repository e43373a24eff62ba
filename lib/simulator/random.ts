import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';

/** Returns a generator of numbers from 0 up to, but not including, 1. */
export function createSeededRandom(seed: number): () => number {
  const generator = xoroshiro128plus(seed);
  // The first values for small seeds are nearly equal.
  generator.jump();
  return () => uniformFloat64(generator);
}
