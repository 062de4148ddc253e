//! The texts that libpq reads: a connection string in either form, a password file and a service file.
//!
//! An error never repeats the text, which may hold a password.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use percent_encoding::percent_decode_str;

/// Names and values, in their order.
type Options = Vec<(String, OsString)>;

/// The options of `name=value name='a value'`.
pub fn keywords(text: &str) -> Result<Options, &'static str> {
    let (mut rest, mut options) = (text.trim_ascii_start(), Vec::new());
    while !rest.is_empty() {
        let is_name = |name: &str| {
            !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let (name, after) = rest
            .split_once('=')
            .map(|(name, after)| (name.trim_ascii_end(), after.trim_ascii_start()))
            .filter(|(name, _)| is_name(name))
            .ok_or(
                "it must read postgres://USER@HOST:PORT/DATABASE, or host=HOST dbname=DATABASE",
            )?;
        let (value, after) = match after.strip_prefix('\'') {
            Some(quoted) => match unescape(quoted, |char| char == '\'') {
                (value, Some(after)) => (value, after),
                _ => return Err("a quote is not closed"),
            },
            None => {
                let (value, after) = unescape(after, |char| char.is_ascii_whitespace());
                (value, after.unwrap_or_default())
            }
        };
        options.push((name.to_owned(), value.into()));
        rest = after.trim_ascii_start();
    }
    Ok(options)
}

/// The options of what follows `postgres://`, in a URL that [`StoreUrl`](crate::StoreUrl) accepts.
pub fn url(rest: &str) -> Options {
    let (front, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, dbname) = front.split_once('/').unwrap_or((front, ""));
    let (login, places) = authority.split_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let place = |place| match str::rsplit_once(place, ':') {
        Some((host, port)) if !port.ends_with(']') => (host.trim_matches(['[', ']']), port),
        _ => (place.trim_matches(['[', ']']), ""),
    };
    let (hosts, ports): (Vec<_>, Vec<_>) = places.split(',').map(place).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", dbname),
    ];
    let given = parts.into_iter().filter(|(_, value)| !value.is_empty());
    let options = given.chain(query.split('&').filter_map(|option| option.split_once('=')));
    options
        .map(|(name, value)| (name.into(), OsString::from_vec(percent_decode_str(value).collect())))
        .collect()
}

/// The password of the first line that matches a host, a port, a database and a user.
pub fn password(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let rest = wanted.iter().try_fold(line, |rest, wanted| {
            let (field, after) = unescape(rest, |char| char == ':');
            after.filter(|_| rest.starts_with("*:") || field == *wanted)
        })?;
        Some(unescape(rest, |char| char == ':').0)
    })
}

/// The options under `[name]`, if the file has that heading. Of two with one name, the first counts, and comes last.
pub fn service(file: &str, name: &str) -> Result<Option<Vec<(String, String)>>, String> {
    let mut lines = (1..)
        .zip(file.lines().map(str::trim_ascii))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let heading = format!("[{name}]");
    if !lines.any(|(_, line)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let option = |(number, line): (usize, &str)| {
        line.split_once('=')
            .map(|(name, value)| (name.into(), value.into()))
            .ok_or_else(|| format!("line {number} has no ="))
    };
    let options = lines
        .take_while(|(_, line)| !line.starts_with('['))
        .map(option)
        .collect::<Result<Vec<_>, _>>()?;
    Ok(Some(options.into_iter().rev().collect()))
}

/// The text before the first character that `ends` it and has no backslash before it, and what follows that character.
fn unescape(text: &str, ends: impl Fn(char) -> bool) -> (String, Option<&str>) {
    let (mut value, mut chars) = (String::new(), text.chars());
    while let Some(char) = chars.next() {
        match char {
            '\\' => value.extend(chars.next()),
            _ if ends(char) => return (value, Some(chars.as_str())),
            _ => value.push(char),
        }
    }
    (value, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(options: Options) -> String {
        options.iter().map(|(name, value)| format!("{name}={};", value.display())).collect()
    }

    #[test]
    fn both_forms_of_a_connection_string_give_their_options() {
        let options = keywords(r" host = a,b  password='it\'s \\ é' user=a\ b dbname=''").unwrap();
        assert_eq!(shown(options), r"host=a,b;password=it's \ é;user=a b;dbname=;");
        assert_eq!(
            shown(url("me:p%40@[::1],b:7/shop?port=9")),
            "user=me;password=p@;host=::1,b;port=,7;dbname=shop;port=9;"
        );
        assert_eq!(shown(url("")), "");
        assert!(
            ["host", "a b=c", "host='a", "mysql://a?b=c"]
                .iter()
                .all(|text| keywords(text).is_err())
        );
    }

    #[test]
    fn the_first_matching_line_has_the_password() {
        let file = "#*:*:*:*:no\r\nother:*:*:*:no\r\n\\*:*:*:*:no\r\nh:1:*:a\\:b:y\\:es:more\r\n*:*:*:*:last";
        assert_eq!(password(file, ["h", "1", "d", "a:b"]).unwrap(), "y:es");
        assert_eq!(password(file, ["h", "2", "d", "a:b"]).unwrap(), "last");
    }

    #[test]
    fn a_service_ends_at_the_next_heading() {
        let file = "[a]\n host=x=y \n\n# note\n[b]\nport\n";
        assert_eq!(service(file, "a"), Ok(Some(vec![("host".into(), "x=y".into())])));
        assert_eq!(
            (service(file, "b"), service(file, "c")),
            (Err("line 6 has no =".into()), Ok(None))
        );
    }
}
