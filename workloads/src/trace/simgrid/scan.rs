//! Answers the questions that one line leaves open by scanning other lines. Each scan happens at most once,
//! when its question first arises.

use hopsim_sim::random::mix;
use hopsim_sim::{Rank, Result};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::messages::{ANY_TAG, NO_PEER, UNDEFINED};
use super::{dialect, versions};
use crate::input::{NOT_WHOLE, RankTexts, Words, get_or_try, integer, lowercase};
use crate::trace::Dialect;

/// A line as a scan sees it.
pub struct Line<'a> {
    pub rank: i64,
    /// The name of the action, as it is spelt.
    pub name: &'a [u8],
    pub words: &'a [&'a [u8]],
    pub ends_in_blank: bool,
}

impl Line<'_> {
    pub fn value(&self, index: usize) -> i64 {
        self.words.get(index).and_then(|word| integer(word).ok()).unwrap_or(NOT_WHOLE)
    }
}

/// Reads until some line gives an answer.
pub fn search<T>(texts: &RankTexts, mut answer: impl FnMut(&Line) -> Option<T>) -> Result<Option<T>> {
    texts.find(|Rank(rank), text| {
        let [_, name, words @ ..] = &Words(text).collect::<SmallVec<[_; 8]>>()[..] else { return None };
        answer(&Line { rank: rank.into(), name, words, ends_in_blank: text.ends_with(b" ") })
    })
}

/// By rank and tag, the messages that are left after the receives with a known source. The tag `None` counts
/// those of all tags.
type Unclaimed = FxHashMap<(i64, Option<i64>), i64>;

/// The answers so far; `None` until a question arises.
#[derive(Default)]
pub struct TraceScan {
    /// For these two, the inner `None` means that no line tells.
    dialect: Option<Option<Dialect>>,
    is_before_3_29: Option<Option<bool>>,
    exchanges_count_from_1: Option<bool>,
    unclaimed: Option<Unclaimed>,
    /// The answer for each rank.
    exchanges_pair_up: Option<Vec<bool>>,
}

impl TraceScan {
    pub fn is_untagged(&mut self, texts: &RankTexts) -> Result<bool> {
        let answer = |line: &Line| dialect::evidence(line.name, line.words);
        Ok(*get_or_try(&mut self.dialect, || search(texts, answer))? == Some(Dialect::Untagged))
    }

    #[inline]
    pub fn is_before_3_29(&mut self, texts: &RankTexts) -> Result<bool> {
        let answer = |line: &Line| versions::is_before_3_29(line, texts.ranks as usize);
        Ok(*get_or_try(&mut self.is_before_3_29, || search(texts, answer))? == Some(true))
    }

    /// Whether sendRecvs name process ids, which are one above the ranks. They did so up to SimGrid 3.29.
    pub fn exchanges_count_from_1(&mut self, texts: &RankTexts) -> Result<bool> {
        if self.exchanges_count_from_1.is_none() {
            let mut names_last = false;
            let names_zero = search(texts, |line| {
                let peers =
                    line.name.eq_ignore_ascii_case(b"sendrecv").then(|| [line.value(1), line.value(3)])?;
                names_last |= peers[0] == i64::from(texts.ranks) && line.words.len() == 6;
                peers.contains(&0).then_some(())
            })?;
            self.exchanges_count_from_1 = Some(names_last && names_zero.is_none());
        }
        Ok(self.exchanges_count_from_1 == Some(true))
    }

    /// Whether the sendRecvs to `rank` are exactly those that its own sendRecvs expect, and it also receives
    /// plain messages with tag 0, with which they could be confused.
    pub fn exchanges_pair_up(&mut self, texts: &RankTexts, rank: Rank) -> Result<bool> {
        let first = self.exchanges_count_from_1(texts)?.into();
        Ok(get_or_try(&mut self.exchanges_pair_up, || pair_exchanges(texts, first))?[rank.index()])
    }

    /// Whether an `irecv` from -333 is one from the null process; SimGrid writes the same for any source. It
    /// is taken to be if no message is left for it and the program also sends to the null process.
    pub fn is_null_process(&mut self, texts: &RankTexts, rank: Rank, tag: Option<u32>) -> Result<bool> {
        let unclaimed = get_or_try(&mut self.unclaimed, || count_unclaimed(texts))?;
        let is_left = |tag: Option<u32>| {
            unclaimed.get(&(rank.0.into(), tag.map(i64::from))).is_some_and(|&count| count > 0)
        };
        Ok(unclaimed.contains_key(&(UNDEFINED, None)) && !(is_left(None) && is_left(tag)))
    }
}

/// The sums over the sendRecvs to a rank, minus those over its own.
#[derive(Clone, Default)]
struct Exchanges {
    count: i64,
    /// A checksum of their senders.
    senders: u64,
    has_wildcards: bool,
    has_plain_tag_0: bool,
}

/// Answers [`TraceScan::exchanges_pair_up`] for each rank. `first` is the number by which a sendRecv names
/// rank 0.
fn pair_exchanges(texts: &RankTexts, first: i64) -> Result<Vec<bool>> {
    let mut ranks = vec![Exchanges::default(); texts.ranks as usize];
    texts.find(|Rank(rank), text| {
        // This pass sees every line, so it splits no more of them than it needs.
        let mut words = Words(text);
        words.next();
        match words.next().unwrap_or_default() {
            b"recv" | b"irecv" if !ranks[rank as usize].has_plain_tag_0 => {
                ranks[rank as usize].has_plain_tag_0 = words.nth(1) == Some(b"0") && words.count() == 2
            }
            name @ (b"sendRecv" | b"isendRecv") => {
                let first = if name[0] == b'i' { 0 } else { first };
                let [_, to, _, from] =
                    [(); 4].map(|()| words.next_integer().unwrap_or(-1).saturating_sub(first));
                if let Some(to) = usize::try_from(to).ok().and_then(|to| ranks.get_mut(to)) {
                    (to.count, to.senders) = (to.count + 1, to.senders.wrapping_add(mix(1, rank.into())));
                }
                let own = &mut ranks[rank as usize];
                (own.count, own.senders) = (own.count - 1, own.senders.wrapping_sub(mix(1, from as u64)));
                own.has_wildcards |= from < 0;
            }
            _ => {}
        }
        None::<()>
    })?;
    let pair_up =
        |to: &Exchanges| to.has_plain_tag_0 && to.count == 0 && (to.senders == 0 || to.has_wildcards);
    Ok(ranks.iter().map(pair_up).collect())
}

fn count_unclaimed(texts: &RankTexts) -> Result<Unclaimed> {
    let mut unclaimed = Unclaimed::default();
    search(texts, |line| {
        let mut add = |to: i64, tag: i64, count: i64| {
            for tag in [None].into_iter().chain((tag != ANY_TAG).then_some(Some(tag))) {
                *unclaimed.entry((to, tag)).or_default() += count;
            }
        };
        match lowercase(line.name, &mut [0; 24]) {
            b"irecv" if line.value(0) == UNDEFINED => {}
            b"recv" | b"irecv" if line.value(0) != NO_PEER => add(line.rank, line.value(1), -1),
            b"sendrecv" | b"isendrecv" => {
                add(line.value(1), 0, 1);
                add(line.rank, 0, -i64::from(line.value(3) >= 0));
            }
            keyword if keyword.ends_with(b"send") => add(line.value(0), line.value(1), 1),
            _ => {}
        }
        None::<()>
    })?;
    Ok(unclaimed)
}
