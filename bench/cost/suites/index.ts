import type { Table } from '../table.js';
import { classify } from './classify.js';
import { features } from './features.js';
import { headline } from './headline.js';
import { scale } from './scale.js';
import { startup } from './startup.js';

export const suites: Record<string, Table[]> = { headline, features, scale, classify, startup };
