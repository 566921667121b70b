//! A wrong or incomplete program gets no time, and a right one replays.
