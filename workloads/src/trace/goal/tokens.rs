//! Splits a line of GOAL into words and the marks `:`, `{` and `}`, leaving comments out.

/// For each byte, whether it ends a word: blanks, marks and the start of a comment do.
static ENDS_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 256 {
        table[byte] = matches!(byte as u8, 0..=b' ' | b':' | b'{' | b'}' | b'/');
        byte += 1;
    }
    table
};

pub struct Tokens<'a> {
    rest: &'a [u8],
    /// Whether a comment goes on past the end of the line.
    pub in_comment: bool,
}

impl<'a> Tokens<'a> {
    #[inline]
    pub fn new(line: &'a [u8], in_comment: bool) -> Tokens<'a> {
        let mut tokens = Tokens { rest: line, in_comment };
        if in_comment {
            tokens.skip_comment();
        }
        tokens
    }

    #[cold]
    fn skip_comment(&mut self) {
        let end = memchr::memmem::find(self.rest, b"*/");
        (self.rest, self.in_comment) = (end.map_or(&[][..], |end| &self.rest[end + 2..]), end.is_none());
    }

    /// The next word or `:` of a statement, which ends at a brace or with the line.
    #[inline(always)]
    pub fn word(&mut self) -> Option<&'a [u8]> {
        loop {
            match self.rest {
                [..=b' ', rest @ ..] => self.rest = rest,
                [] | [b'{' | b'}' | b'#', ..] | [b'/', b'/', ..] => return None,
                [b'/', b'*', rest @ ..] => {
                    self.rest = rest;
                    self.skip_comment();
                }
                rest => {
                    let len =
                        rest.iter().position(|&byte| ENDS_WORD[usize::from(byte)]).unwrap_or(rest.len());
                    return self.rest.split_off(..len.max(1));
                }
            }
        }
    }

    /// The brace that ended a statement, if one did.
    #[inline]
    pub fn brace(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied().filter(|byte| matches!(byte, b'{' | b'}'))
    }
}
