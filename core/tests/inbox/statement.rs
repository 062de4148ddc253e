//! The checked statement, with no database.

use leaseq::inbox::Dialect::{Positional, Postgres, Sqlite};
use leaseq::inbox::{InboxError, SqlTransaction, Statement};

use crate::refusal;

/// Gives one answer, and keeps the values that it was given.
struct Driver(Result<u64, &'static str>, Vec<String>);

impl SqlTransaction for Driver {
    type Error = &'static str;

    fn execute(&mut self, _: &str, parameters: &[&str]) -> Result<u64, Self::Error> {
        self.1.extend(parameters.iter().map(|&value| value.to_owned()));
        self.0
    }

    fn is_contention(error: &Self::Error) -> bool {
        *error == "busy"
    }
}

#[test]
fn parameters_are_rewritten_and_bound_in_the_drivers_order() {
    for (dialect, sql, values) in [
        (Sqlite, "f(?3,?1, ?2) x ?3", &["c", "s", "i"][..]),
        (Postgres, "f($3,$1, $2) x $3", &["c", "s", "i"]),
        (Positional, "f(?,?, ?) x ?", &["i", "c", "s", "i"]),
    ] {
        let statement = Statement::new("f(:id,:consumer, :source) x:id; -- end", dialect).unwrap();
        let mut driver = Driver(Ok(1), Vec::new());
        assert!(statement.claim(&mut driver, "c", "s", "i").unwrap());
        assert_eq!(statement.sql(), sql);
        assert_eq!(driver.1, values);
    }
}

#[test]
fn text_that_only_looks_like_a_parameter_is_left_alone() {
    for (dialect, text) in [
        (Sqlite, "':id; ''?'' \\' \":x\" `@y` [$z] a$b /* :id /* */ -- :id\n"),
        (
            Postgres,
            r"x::text a[1:2] j ? 'k' @> E'\':id''\'' $$:id;$$ $t$ $$ :id $t$ /* /* */ :id */",
        ),
        (Positional, "`:id` '?' @@version x::text é"),
    ] {
        let statement = Statement::new(&format!("{text} :consumer :source :id"), dialect).unwrap();
        assert!(statement.sql().starts_with(text), "{statement:?}");
        let hidden = Statement::new(&format!("{text} :consumer :source"), dialect);
        assert!(refusal(hidden).contains("lacks :id"), "{text}");
    }
}

#[test]
fn statement_with_anything_but_the_three_parameters_is_refused() {
    for (dialect, rest, cause) in [
        (Sqlite, ":time", "at byte 22: it has the parameter \":time\""),
        (Sqlite, ":ID", "\":ID\""),
        (Sqlite, ":idé", "\":idé\""),
        (Sqlite, "?", "\"?\""),
        (Sqlite, "?1", "\"?1\""),
        (Sqlite, "@id", "\"@id\""),
        (Sqlite, "$id", "\"$id\""),
        (Postgres, "$4", "\"$4\""),
        (Positional, "?", "\"?\""),
        (Sqlite, "; COMMIT", "a second statement"),
        (Sqlite, "'open", "not closed"),
        (Sqlite, "[open", "not closed"),
        (Sqlite, "\0", "NUL"),
        (Postgres, "/* /* */", "not closed"),
        (Postgres, "$a$ $b$", "not closed"),
        (Postgres, "E'\\", "not closed"),
        (Postgres, "$ $", "starts no quote"),
        (Positional, "'\\' ? '", "backslash"),
        (Positional, "# ?", "#"),
    ] {
        let text = refusal(Statement::new(&format!(":consumer :source :id {rest}"), dialect));
        assert!(text.starts_with("Invalid") && text.contains(cause), "{text}");
    }
    assert!(refusal(Statement::new("", Sqlite)).contains("lacks :consumer"));
}

#[test]
fn only_a_statement_that_changed_no_row_says_to_skip() {
    let statement = Statement::new(":consumer :source :id", Sqlite).unwrap();
    let claim = |answer| statement.claim(&mut Driver(answer, Vec::new()), "c", "s", "i");
    assert!(matches!(claim(Ok(0)), Ok(false)));
    assert!(matches!(claim(Ok(2)), Err(InboxError::Invalid(_))));
    assert!(matches!(claim(Err("busy")), Err(InboxError::Retry("busy"))));
    assert!(matches!(claim(Err("broken")), Err(InboxError::Database("broken"))));
}

#[test]
fn empty_part_never_reaches_the_database() {
    let statement = Statement::new(":consumer :source :id", Sqlite).unwrap();
    let mut driver = Driver(Ok(1), Vec::new());
    for [consumer, source, id] in [["", "s", "i"], ["c", "", "i"], ["c", "s", ""]] {
        let outcome = statement.claim(&mut driver, consumer, source, id);
        assert!(matches!(outcome, Err(InboxError::Invalid(_))));
    }
    assert!(driver.1.is_empty());
}
