-- Format version 1, which later releases must keep reading. Do not regenerate this file.
CREATE TABLE safe_retry_idempotency_keys (
  scope text COLLATE "C" NOT NULL,
  key text COLLATE "C" NOT NULL,
  version smallint NOT NULL,
  payload_hash text NOT NULL,
  result text,
  expires_at timestamptz NOT NULL,
  PRIMARY KEY (scope, key)
);
-- The hash is the SHA-256 of {"value":{"amount":1200,"items":[{"quantity":2,"sku":"kettle"}],"note":"für Zoë"}}
INSERT INTO safe_retry_idempotency_keys VALUES (
  '42', 'order-7', 1, 'e6f9cae164002d3ce7d9a7b1dfdf07304042b527591745d469cb42a4223662c0',
  '{"value":{"id":7,"createdAt":"2027-01-08T12:00:00.000Z"}}', '9999-01-01 00:00:00+00'
);
