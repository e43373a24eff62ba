import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** Runs a full collection. Only a context that is created after the flag is set has `gc`. */
export function forceGarbageCollection() {
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
}
