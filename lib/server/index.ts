export { ClientInfo } from './load-shedding/client-info.js';
export { NeverShed, Priority } from './load-shedding/priority.decorators.js';
export { LoadSheddingModule } from './load-shedding/load-shedding.module.js';
export type {
  Decision,
  Load,
  LoadSheddingAsyncOptions,
  LoadSheddingOptions,
  LoadSheddingOptionsFactory,
} from './load-shedding/load-shedding.options.js';
export { RequestDeadlineModule } from './deadline/request-deadline.module.js';
export type {
  RequestDeadlineAsyncOptions,
  RequestDeadlineOptions,
  RequestDeadlineOptionsFactory,
} from './deadline/request-deadline.options.js';
export { RequestTimeout } from './deadline/request-timeout.decorator.js';
