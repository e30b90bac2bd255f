-- name: GetFloors :one
SELECT min_tier, template_min_tiers FROM orgs WHERE id = $1;

-- The org's own floor if template is empty. Finds no row if the org would have too many.
-- name: SetFloor :one
UPDATE orgs SET
    min_tier = CASE @template::text WHEN '' THEN @min_tier::text ELSE min_tier END,
    template_min_tiers = CASE
        WHEN @template::text = '' OR @min_tier::text = '' THEN template_min_tiers - @template::text
        ELSE template_min_tiers || jsonb_build_object(@template::text, @min_tier::text) END
WHERE id = @id AND (@template::text = '' OR (SELECT count(*) FROM jsonb_object_keys(template_min_tiers - @template::text)) < @most::integer)
RETURNING min_tier, template_min_tiers;
