//! Finds the simple commands in a shell script, with where each word stands. Keywords are left as words.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

const MAX_DEPTH: usize = 64;

pub enum Part {
    Text(String),
    Variable(String),
    /// What only running it would tell, as it was written.
    Unknown(String),
}

#[derive(Default)]
pub struct Word {
    pub span: Range<usize>,
    pub parts: Vec<Part>,
}

#[derive(Default)]
pub struct Command {
    pub words: Vec<Word>,
    /// After `<`.
    pub input_file: Option<Word>,
    /// A here-document, which comes only after the line's end, or a here-string.
    pub input_text: Rc<OnceCell<String>>,
    /// Whether it reads the output of the command before it.
    pub is_piped: bool,
}

pub enum Item {
    Command(Command),
    /// The start and end of a subshell or a substitution.
    Enter,
    Leave,
}

struct Awaited {
    delimiter: String,
    is_expanded: bool,
    text: Rc<OnceCell<String>>,
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    items: Vec<Item>,
}

/// In the order in which they run. `None` if a quote or bracket is left open.
pub fn parse(text: &str) -> Option<Vec<Item>> {
    let mut parser = Parser { text, at: 0, depth: 0, items: Vec::new() };
    parser.list(None).map(|()| parser.items)
}

/// Splits `NAME=value`.
pub fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| !name.is_empty() && name_at(name) == *name)
}

fn name_at(text: &str) -> &str {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    &text[..end]
}

impl Word {
    fn push(&mut self, text: &str) {
        match self.parts.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ => self.parts.push(Part::Text(text.into())),
        }
    }

    /// Without its quotes, and with nothing expanded.
    fn unquoted(&self) -> String {
        let spell = |part: &Part| match part {
            Part::Text(text) | Part::Unknown(text) => text.clone(),
            Part::Variable(name) => format!("${{{name}}}"),
        };
        self.parts.iter().map(spell).collect()
    }
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn eat(&mut self, start: &str) -> bool {
        let is_there = self.rest().starts_with(start);
        self.at += if is_there { start.len() } else { 0 };
        is_there
    }

    fn take_char(&mut self) -> Option<&'a str> {
        let taken = &self.rest()[..self.rest().chars().next()?.len_utf8()];
        self.at += taken.len();
        Some(taken)
    }

    fn finish(&mut self, command: &mut Command) {
        if !command.words.is_empty() {
            self.items.push(Item::Command(std::mem::take(command)));
        }
    }

    fn list(&mut self, closer: Option<char>) -> Option<()> {
        let (mut command, mut awaited) = (Command::default(), Vec::new());
        while let Some(next) = self.rest().chars().next() {
            match next {
                _ if Some(next) == closer => break,
                _ if self.eat(" ") || self.eat("\t") || self.eat("\\\n") => {}
                '#' => self.at += self.rest().find('\n').unwrap_or(self.rest().len()),
                '<' | '>' if !self.rest()[1..].starts_with('(') => {
                    self.redirection(&mut command, &mut awaited, closer)?
                }
                '&' if self.rest().starts_with("&>") => self.at += 1,
                _ if self.eat("||") || self.eat(";") || self.eat("&") || self.eat(")") => self.finish(&mut command),
                _ if self.eat("|") => {
                    self.finish(&mut command);
                    command.is_piped = true;
                }
                _ if self.eat("\n") => {
                    self.finish(&mut command);
                    awaited.drain(..).for_each(|document| self.document(&document));
                }
                _ if self.eat("((") => self.skip_arithmetic()?,
                _ if self.eat("(") => {
                    self.finish(&mut command);
                    self.nested(')')?;
                }
                _ => {
                    let word = self.word(closer)?;
                    let is_number = self.text[word.span.clone()].bytes().all(|byte| byte.is_ascii_digit());
                    command.words.extend((!is_number || !self.rest().starts_with(['<', '>'])).then_some(word));
                }
            }
        }
        self.finish(&mut command);
        closer.map_or(Some(()), |_| self.take_char().map(drop))
    }

    fn nested(&mut self, closer: char) -> Option<()> {
        self.depth = Some(self.depth + 1).filter(|depth| *depth < MAX_DEPTH)?;
        self.items.push(Item::Enter);
        self.list(Some(closer))?;
        self.items.push(Item::Leave);
        self.depth -= 1;
        Some(())
    }

    fn skip_arithmetic(&mut self) -> Option<()> {
        self.skip_nested("(", ")", 2)
    }

    fn skip_nested(&mut self, opener: &str, closer: &str, mut open: usize) -> Option<()> {
        while open > 0 {
            let next = self.take_char()?;
            open = open + usize::from(next == opener) - usize::from(next == closer);
        }
        Some(())
    }

    fn redirection(&mut self, command: &mut Command, awaited: &mut Vec<Awaited>, closer: Option<char>) -> Option<()> {
        let operator =
            ["<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">"].into_iter().find(|it| self.eat(it))?;
        while self.eat(" ") || self.eat("\t") {}
        let word = self.word(closer)?;
        match operator {
            "<" => command.input_file = Some(word),
            "<<<" => command.input_text = Rc::new(word.unquoted().into()),
            "<<" | "<<-" => {
                let is_expanded = !self.text[word.span.clone()].contains(['\'', '"', '\\']);
                awaited.push(Awaited { delimiter: word.unquoted(), is_expanded, text: command.input_text.clone() });
            }
            _ => {}
        }
        Some(())
    }

    fn document(&mut self, Awaited { delimiter, is_expanded, text }: &Awaited) {
        let (start, mut end) = (self.at, self.at);
        for line in self.rest().split_inclusive('\n') {
            self.at += line.len();
            if line.trim_matches(['\t', '\n']) == delimiter {
                break;
            }
            end = self.at;
        }
        text.get_or_init(|| self.text[start..end].into());
        let mut body = Parser { text: &self.text[..end], at: start, depth: self.depth + 1, items: Vec::new() };
        if *is_expanded {
            while !body.rest().is_empty() && body.quoted_piece(&mut Word::default()).is_some() {}
            self.items.append(&mut body.items);
        }
    }

    fn word(&mut self, closer: Option<char>) -> Option<Word> {
        let (start, mut word) = (self.at, Word::default());
        while let Some(next) = self.rest().chars().next().filter(|next| Some(*next) != closer) {
            let (at, so_far) = (self.at, &self.text[start..self.at]);
            let is_in_assignment = || so_far.len() < 4096 && assignment(so_far).is_some();
            match next {
                _ if self.eat("<(") || self.eat(">(") => {
                    self.nested(')')?;
                    word.parts.push(Part::Unknown(self.text[at..self.at].into()));
                }
                // An array's members are no commands.
                '(' if so_far.ends_with('=') => {
                    let count = self.items.len();
                    self.at += 1;
                    self.nested(')')?;
                    self.items.truncate(count);
                    word.parts.push(Part::Unknown(self.text[at..self.at].into()));
                }
                ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>' => break,
                _ if self.eat("\\\n") => {}
                _ if self.eat("\\") => word.push(self.take_char().unwrap_or("\\")),
                _ if self.eat("'") => {
                    let (quoted, _) = self.rest().split_once('\'')?;
                    word.push(quoted);
                    self.at += quoted.len() + 1;
                }
                _ if self.eat("$'") => {
                    while !self.eat("'") {
                        self.eat("\\");
                        self.take_char()?;
                    }
                    let quoted = self.text[at + 2..self.at - 1].to_owned();
                    word.parts.push(if quoted.contains('\\') { Part::Unknown(quoted) } else { Part::Text(quoted) });
                }
                _ if self.eat("\"") => {
                    while !self.eat("\"") {
                        self.quoted_piece(&mut word)?;
                    }
                }
                '~' if (so_far.is_empty() || so_far.ends_with(['=', ':']) && is_in_assignment())
                    && self.rest()[1..].chars().next().is_none_or(|it| "/ \t\n;&|)".contains(it)) =>
                {
                    self.at += 1;
                    word.parts.push(Part::Variable("HOME".into()));
                }
                _ => self.quoted_piece(&mut word)?,
            }
        }
        Some(Word { span: start..self.at, ..word })
    }

    /// One character or expansion, as between double quotes.
    fn quoted_piece(&mut self, word: &mut Word) -> Option<()> {
        let start = self.at;
        match self.take_char()? {
            "\\" if self.eat("\n") => return Some(()),
            "$" if self.eat("((") => self.skip_arithmetic()?,
            "$" if self.eat("(") => self.nested(')')?,
            "$" if self.eat("{") => self.skip_nested("{", "}", 1)?,
            "$" if !name_at(self.rest()).is_empty() => self.at += name_at(self.rest()).len(),
            "$" if self.rest().starts_with(['@', '*', '?', '#', '$', '!']) => self.at += 1,
            "`" => self.nested('`')?,
            character => {
                let is_escape = character == "\\" && self.rest().starts_with(['$', '`', '"', '\\']);
                word.push(if is_escape { self.take_char()? } else { character });
                return Some(());
            }
        }
        let written = &self.text[start..self.at];
        word.parts.push(match written[1..].trim_matches(['{', '}']) {
            "(pwd)" => Part::Variable("PWD".into()),
            name if name_at(name) == name => Part::Variable(name.into()),
            _ => Part::Unknown(written.into()),
        });
        Some(())
    }
}
