export type Priority = 'critical' | 'normal' | 'background';

/** The order in which queued calls start. */
export const PRIORITY_RANKS: Record<Priority, number> = { critical: 0, normal: 1, background: 2 };
