import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';

export interface Random {
  nextBoolean(probability: number): boolean;
  /** Returns an integer from 0 to `limit - 1`. */
  nextInteger(limit: number): number;
  pick<T>(choices: readonly T[]): T;
}

export function createSeededRandom(seed: number): Random {
  const generator = xoroshiro128plus(seed);
  const nextInteger = (limit: number): number => Math.floor(uniformFloat64(generator) * limit);
  return {
    nextInteger,
    nextBoolean: (probability) => uniformFloat64(generator) < probability,
    pick: (choices) => choices[nextInteger(choices.length)]!,
  };
}
