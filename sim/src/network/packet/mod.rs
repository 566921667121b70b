//! The packet model.

use super::{Idle, Network, Notice, Tally, Transfer, Wire};
use crate::{Error, Rate, Result, Time, TransferId};

pub(super) enum PacketNetwork {}

impl PacketNetwork {
    pub fn new(_: Wire, _: Vec<Rate>) -> Result<PacketNetwork> {
        Err(Error::key("model", "the packet model is not built yet; choose analytic or flow"))
    }
}

impl Network for PacketNetwork {
    fn start(&mut self, _: Time, _: TransferId, _: &Transfer) -> Result<Idle> {
        match *self {}
    }
    fn advance(&mut self, _: Time, _: &mut Vec<Notice>) -> Result<Option<Time>> {
        match *self {}
    }
    fn tally(&mut self) -> &mut Tally {
        match *self {}
    }
}
