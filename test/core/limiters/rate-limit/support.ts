/** Returns the highest number of the sorted `times` in any half-open window of `windowMs`. */
export function getMaxInWindow(times: number[], windowMs: number) {
  let startIndex = 0;
  return times.reduce((max, time, index) => {
    while (times[startIndex]! <= time - windowMs) startIndex++;
    return Math.max(max, index - startIndex + 1);
  }, 0);
}

/** Returns an operation that records its start times, relative to its creation. */
export function createRecorder() {
  const createdAt = performance.now();
  const operation = (_attempt?) => void operation.startTimes.push(performance.now() - createdAt);
  operation.startTimes = [] as number[];
  return operation;
}
