//! The shipped policy on LevelDB, which it was not trained on.

use rlopt_tests::Sandbox;

#[test]
fn leveldb_is_at_least_4_percent_smaller_and_still_works() {
    let sandbox = Sandbox::default();
    let build = |name: &str, flags: &str| {
        let output = sandbox.ok(&format!(
            r#""$CHECKOUT/benches/run.sh" build leveldb {name} --flags="{flags}"
            ./{name} {name}.db"#
        ));
        let (size, result) = output.split_once('\n').unwrap();
        (size.parse::<f64>().unwrap(), result.to_owned())
    };
    let (plain, policy) = (build("plain", ""), build("policy", "$(rlopt flags)"));
    assert!(plain.1 == policy.1 && plain.1.contains(" entries, digest "), "{plain:?} {policy:?}");
    assert!(policy.0 <= 0.96 * plain.0, "{plain:?} {policy:?}");
}
