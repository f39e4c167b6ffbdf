//! Windows paths, as WSL sees them.

const SHARES: [&str; 2] = [r"\\wsl$\", r"\\wsl.localhost\"];

pub(super) fn is_path(text: &str) -> bool {
    drive(text).is_some() || in_share(text).is_some()
}

fn drive(text: &str) -> Option<char> {
    let is_drive = matches!(text.as_bytes(), [letter, b':', b'\\' | b'/', ..] if letter.is_ascii_alphabetic());
    text.chars().next().filter(|_| is_drive && !text[1..].starts_with("://"))
}

/// What follows the share's name: a distribution, and a path in it.
fn in_share(text: &str) -> Option<&str> {
    let starts = |share: &&&str| text.get(..share.len()).is_some_and(|start| start.eq_ignore_ascii_case(share));
    SHARES.iter().find(starts).map(|share| &text[share.len()..])
}

/// An error completes "cannot use PATH: ".
pub(super) fn to_linux(text: &str) -> Result<String, &'static str> {
    let distribution = std::env::var("WSL_DISTRO_NAME").map_err(|_| "it is a Windows path, and this is not WSL")?;
    translate(text, &distribution, &std::fs::read_to_string("/proc/mounts").unwrap_or_default())
}

fn translate(text: &str, distribution: &str, mounts: &str) -> Result<String, &'static str> {
    let Some(letter) = drive(text) else {
        let inside = in_share(text).unwrap_or_default();
        let (named, path) = inside.split_once('\\').unwrap_or((inside, ""));
        let is_ours = named.eq_ignore_ascii_case(distribution);
        return if is_ours {
            Ok(format!("/{}", path.replace('\\', "/")))
        } else {
            Err("it is in another distribution")
        };
    };
    // wsl.conf can move the drives. The kernel writes the backslash of `C:\` in octal.
    let source = format!(r"{}:\134", letter.to_ascii_uppercase());
    let mounted = mounts.lines().find_map(|line| line.strip_prefix(&source)?.strip_prefix(' ')?.split(' ').next());
    let root = mounted.map_or_else(|| format!("/mnt/{}", letter.to_ascii_lowercase()), str::to_owned);
    Ok(root + &text[2..].replace('\\', "/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drives_are_where_they_are_mounted() {
        let translated = |text| translate(text, "Ubuntu", "D:\\134 /d 9p rw 0 0\n");
        assert_eq!(translated(r"C:\Users\a b.txt").as_deref(), Ok("/mnt/c/Users/a b.txt"));
        assert_eq!(translated("d:/x").as_deref(), Ok("/d/x"));
        assert_eq!(translated(r"\\WSL$\ubuntu\home\a").as_deref(), Ok("/home/a"));
        assert!(translated(r"\\wsl.localhost\Debian\home").is_err());
        assert!(!is_path("a://b") && !is_path("C:"));
    }
}
