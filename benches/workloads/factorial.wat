;; These fields have no names, so that many copies of them still make one module.
(global i64 (i64.const 1))
(func (param $n i64) (result i64)
  (if (result i64) (i64.eqz (local.get $n))
    (then (global.get 0))
    (else (i64.mul (local.get $n) (call 0 (i64.sub (local.get $n) (i64.const 1)))))))
