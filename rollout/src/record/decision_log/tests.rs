use super::*;

fn problem(actions: &str) -> HostProblem {
    let text = format!("name = 'a'\nfeatures = ['calls', 'Bytes']\nactions = {actions}");
    HostProblem::parse(&text, Path::new("problem.toml")).unwrap()
}

fn offline(actions: &str, text: &str) -> Result<Vec<LoggedDecision>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let name = format!("{}: ", file.path().display());
    read_offline(file.path(), &problem(actions))
        .map_err(|error| format!("{error:#}").strip_prefix(&name).unwrap().to_owned())
}

fn decision(values: &[f32], action: f64, cost: f64, probability: f64) -> LoggedDecision {
    LoggedDecision {
        values: values.into(),
        action,
        cost: Some(cost),
        probability: Some(probability),
    }
}

#[test]
fn every_form_of_a_log_gives_the_same_decisions() {
    let expected =
        [decision(&[1.0, 2.5], 2.0, -1234.0, 0.25), decision(&[0.0, 7.0], 0.0, 0.125, 1.0)];
    for text in [
        "calls,Bytes,action,cost,probability\n1,2.5,2,-1234,0.25\n0,7,0,0.125,1",
        "\u{feff}Tiering, May\r\n\r\nCOST;Action;note;BYTES;Calls;Probability;\r\n-1234;2;a,b;2,5;1;0,25;\r\n;;;;;\r\n0,125;0;;7;0;1;\r\n",
        "calls\tbytes\taction\tcost\tprobability\rTRUE\t2.5\t2.0\t-1.234E+03\t25%\rFALSE\t7\t0\t.125\t100%\r",
        "calls, \"bytes\", action, cost, probability\n1, 2.5, 2, -1234, 0.25\ncalls, \"bytes\", action, cost, probability\n0, 7, 0, 0.125, 1\n",
        "\u{feff}\r\n{\"calls\":true,\"bytes\":2.5,\"action\":2,\"cost\":-1234,\"probability\":0.25,\"x\":[]}\r\n\r\n{\"cost\":9}\r\n\
         {\"Calls\":0,\"Bytes\":\"7\",\"Action\":0,\"Cost\":0.125,\"Probability\":1}\r\n{\"calls\":4,\"by",
    ] {
        assert_eq!(offline("3", text).unwrap(), expected, "{text}");
    }
}

#[test]
fn candidates_are_objects_or_lists_of_values() {
    let expected = [decision(&[5.0, 1.0, 5.0, 2.0, 5.0, 3.0], 2.0, 4.0, 0.5)];
    for text in [
        r#"{"calls":5,"candidates":[{"bytes":1},{"bytes":2},{"bytes":3}],"action":2,"cost":4,"probability":0.5}"#,
        r#"{"calls":[5,5,5],"bytes":[1,2,3],"action":2,"cost":4,"probability":0.5}"#,
        "calls,bytes,action,cost,probability\n5,\"[1, 2, 3]\",2,4,0.5",
    ] {
        assert_eq!(offline("'candidates'", text).unwrap(), expected, "{text}");
    }
    let error =
        |row: &str| offline("'candidates'", &format!("{{{row},\"action\":1}}")).unwrap_err();
    assert_eq!(
        error(r#""calls":[1,2],"bytes":[1]"#),
        "line 1: `Bytes` has 1 values for 2 candidates"
    );
    assert!(error(r#""calls":[1],"bytes":1"#).ends_with("a whole number from 0 to 0"));
    assert_eq!(
        error(r#""candidates":[{"calls":1,"bytes":1},{"calls":1}]"#),
        "line 1: candidate 1: the feature `Bytes` is missing"
    );
}

#[test]
fn a_bad_row_is_named_by_its_line() {
    let error = |row: &str| {
        offline(
            "3",
            &format!("Title\r\ncalls;bytes;action;cost;probability\r\n\r\n1;1;1;1;1\r\n{row}\r\n"),
        )
        .unwrap_err()
    };
    assert_eq!(error("1;;1;1;1"), "line 5: the feature `Bytes` is missing");
    assert_eq!(error("1;n/a;1;1;1"), "line 5: `Bytes` is \"n/a\", which is not a number");
    assert_eq!(error("1;1;1;NaN;1"), "line 5: `cost` is NaN, which is not finite");
    assert_eq!(error("1;1;1;1;0"), "line 5: `probability` is 0, but must be above 0");
    assert_eq!(error("1;1;1;1;25"), "line 5: `probability` is 25, but must be at most 1");
    assert_eq!(error("1;1;1;1;1;1"), "line 5: it has 6 cells, but the header has 5");
    assert!(error("1;1;3;1;1").starts_with("line 5: the action 3 is illegal"));
    assert!(
        error("1;1;1;1,234;1").starts_with("line 5: `cost`: \"1,234\" could be read in two ways")
    );
    assert!(
        error("1;1;1;1.234;0,5").starts_with("line 5: `cost`: \"1.234\" could be read in two ways")
    );
    let header = offline("3", "calls,action,cost,probability\n1,1,1,1").unwrap_err();
    assert_eq!(header, "the header has no column `Bytes`");
}

#[test]
fn half_a_log_is_told_from_a_mistake() {
    let row = r#"{"calls":1,"bytes":2,"action":1}"#;
    let error = |text: String| {
        let error = parse_rollout(&text, &problem("2")).err().unwrap();
        (error.is::<Mistake>(), error.to_string())
    };
    assert_eq!(
        parse_rollout(&format!("{row}\n{{\"cost\": 7}}\n"), &problem("2")).unwrap().total,
        7.0
    );
    assert_eq!(error(format!("{row}\n{{\"cos")), (false, "the log is cut short in line 2".into()));
    assert!(!error(format!("{row}\n")).0 && !error(String::new()).0);
    for word in ["nan", "-inf", "Infinity", "1e999"] {
        let message = format!("line 2 of the log: `cost` is {word}, which is not finite");
        assert_eq!(error(format!("{row}\n{{\"cost\": {word}}}")), (true, message));
    }
}
