# The fields of the block types that come with Kirby. A site's own blueprint of the same name replaces one.
blocks/code:
  fields: { code: { type: textarea }, language: { type: select, default: text } }
blocks/gallery:
  fields:
    images: { type: files, uploads: blocks/image }
    caption: { type: writer }
    ratio: &ratio { type: select, options: [1/1, 3/1, 3/2, 4/3, 5/3, 7/5, 10/8, 16/9, 21/9] }
    crop: { type: toggle }
blocks/heading:
  fields: { level: { type: toggles, options: [h1, h2, h3, h4, h5, h6], default: h2 }, text: { type: writer } }
blocks/image:
  fields:
    location: { type: radio, options: [kirby, web], default: kirby }
    image: { type: files, multiple: false, uploads: blocks/image }
    src: { type: url }
    alt: { type: text }
    caption: { type: writer }
    link: { type: text }
    ratio: *ratio
    crop: { type: toggle }
blocks/line: {}
blocks/list:
  fields: { text: { type: list } }
blocks/markdown:
  fields: { text: { type: textarea } }
blocks/quote:
  fields: { text: { type: writer }, citation: { type: writer } }
blocks/text:
  fields: { text: { type: writer } }
blocks/video:
  fields:
    location: { type: radio, options: [kirby, web], default: web }
    url: { type: url }
    video: { type: files, multiple: false }
    poster: { type: files, multiple: false, uploads: blocks/image }
    caption: { type: writer }
    autoplay: { type: toggle }
    controls: { type: toggle, default: true }
    loop: { type: toggle }
    muted: { type: toggle }
    preload: { type: select, options: [auto, metadata, none] }
