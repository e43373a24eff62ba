import { createKindLookup, createFallbackResult, type Classifier } from '../classifier.js';

const getKindByName = createKindLookup({
  aborted: ['AbortError', 'AbortReadError'],
  permanent: [
    ...['TypeError', 'RangeError', 'ReferenceError', 'SyntaxError', 'URIError', 'EvalError', 'AssertionError'],
    ...['DataCloneError', 'InvalidCharacterError'],
    ...[
      'ZodError',
      '$ZodError',
      'ValiError',
      'StructError',
      'TraversalError',
      'TypeGuardError',
      'CastError',
      'BSONError',
    ],
    ...['EmptyError', 'ArgumentOutOfRangeError', 'SequenceError', 'ObjectUnsubscribedError'], // RxJS
    'UnrecoverableError', // BullMQ
    /(Validation|Validator|InvalidArgument|NoResult|ConstraintViolation)(Error|Exception)$/,
    // A missing server is an outage, not a missing record.
    /(?<!Host|Server|Node|Broker|Leader|Coordinator|Connection)NotFound(Error|Exception)$/,
  ],
});

/** Names that the platform defines or that libraries agree on: aborts, bugs, invalid input and missing records. */
export const classifyBuiltinError: Classifier = ({ name, code }) =>
  createFallbackResult(code === 'ABORT_ERR' ? 'aborted' : getKindByName(name));
