//! What every kind of picture shares. A picture is first laid out as a list of shapes, with no generics and
//! no failures; `backend` then renders that list through plotters as SVG or as a bitmap.

pub mod backend;
pub mod canvas;
pub mod color;
pub mod frame;
pub mod labels;
pub mod legend;
pub mod text;
